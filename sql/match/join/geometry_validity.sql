-- The one row counts the checked and the invalid geometries in a deterministic sample of about 1 in $sample_interval.
select count(*) as checked_count, count(*) filter (not coalesce(try(st_isvalid(st_geomfromwkb(geometry))), false))
from side_rows
where hash("row") % $sample_interval::ubigint = 0 and geometry is not null
