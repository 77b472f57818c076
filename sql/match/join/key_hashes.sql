-- One row is the hash of the id of a row that has all required columns.
select hash(key) as key_hash from complete_rows where key is not null
