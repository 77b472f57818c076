-- One row is an entry of the inspection ledger, in the order of recording. This query runs in SQLite.
select * from inspections order by entry_id
