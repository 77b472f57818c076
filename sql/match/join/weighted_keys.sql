-- One row is a weighted key of one side: a distinct (id, class), with its share of the parcel and its weight.
select
    "row", key, source, target, district, weight,
    parcels as share, 1 as distinct_rows, 0 as repeated_rows
from unique_keys
union all
select * from repeated_keys
