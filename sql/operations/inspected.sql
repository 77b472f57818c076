-- One row per inspected parcel of this province and inspected class pair: the pair in the input file, or else the
-- pair that the parcel had when it first appeared in that file. Of repeated rows, the last gives the outcome.
with recorded_pairs as (
    select key, source, target from previous_inspected
    union all
    select key, source, target from parts anti join previous_inspected using (key)
)

select
    key,
    coalesce(inspected_input.source, recorded_pairs.source) as source,
    coalesce(inspected_input.target, recorded_pairs.target) as target,
    last(outcome order by row_index) as outcome
from inspected_input
join recorded_pairs using (key)
group by all
order by all
