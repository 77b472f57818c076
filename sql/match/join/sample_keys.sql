-- One row is one of the first three ids of a side, for an error message.
select key from side_rows where key is not null limit 3
