-- One row is a sampled pair, with the position of its $side row and the number of parcels that it represents.
-- The sample has about $sample_size parcels, and at least about $cell_quota per class pair, to include rare pairs.
-- Sampling is by hash, so it does not depend on row order or thread count.
with rates as (
    select source, target, greatest($sample_size / sum(parcels) over (), $cell_quota / parcels) as rate
    from crosstab
    where parcels > 0
),

candidates as (
    select if($side = 'source', source_row, target_row) as row_number, source, target, parcels, rate
    from pairs
    join rates using (source, target)
),

sampled as (
    select row_number, source, target, greatest(parcels, 1 / rate) as parcels
    from candidates
    where hash(row_number) / pow(2, 64) < rate * parcels
),

located as materialized (
    select "row" as row_number, any_value(location) as location
    from row_locations
    where "row" in (select row_number from sampled)
    group by "row"
)

select source, target, parcels, get_x(location) as x, get_y(location) as y
from sampled
join located using (row_number)
where isfinite(x) and isfinite(y)
order by hash(row_number), source, target, parcels
