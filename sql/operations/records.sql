-- One row per parcel and main class pair, in source row order.
select coalesce(s.key, s."row"::varchar) as key, pairs.source, pairs.target
from pairs
join source_rows as s on s."row" = pairs.source_row and s.source = pairs.source
where pairs.is_main
order by pairs.source_row, pairs.source, pairs.target
