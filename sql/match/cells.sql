-- One row is a class pair that occurs, per district if the input has districts.
-- The `parcels` column is scaled down so that its sum does not exceed $max_parcels.
with cell_totals as (
    select district, source, target, exact_sum(weight, $scale) as weight, exact_sum(parcels, 1) as parcels
    from pairs
    group by district, source, target
)

select * replace (parcels * least(1, $max_parcels / (select exact_sum(parcels, 1) from cell_totals)) as parcels)
from cell_totals
order by all
