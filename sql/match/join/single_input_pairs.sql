-- One row is a weighted key with both classes: a row of a single input, or a cell of a precomputed cross-tabulation.
select
    "row" as source_row,
    "row" as target_row,
    source,
    target,
    coalesce(weight, share) as weight,
    share as parcels,
    true as is_main,
    district,
    nullif(distinct_rows, 1)::double as source_rows,
    nullif(distinct_rows, 1)::double as target_rows
from source_side.weighted_keys
