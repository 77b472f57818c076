-- The one row is the number of distinct parcels that have a pair of classes.
select count(distinct coalesce(key, "row"::varchar))
from all_source_rows
where "row" in (select source_row from pairs where is_main)
