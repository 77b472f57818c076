-- One row is a part of a parcel that may be a mismatch: its pair is a candidate, or a visit decided it.
-- `share` is the part's share of the parcel's overlaid weight if $has_parts, and else 1. Slivers have no `parcels`.
with totals as (
    select source_row, source, sum(weight) as total_weight from pairs where $has_parts group by all
),

visits as (
    select s."row" as source_row, outcomes.source, outcomes.target, any_value(outcome) as outcome
    from outcomes
    join source_rows as s on outcomes.key = coalesce(s.key, s."row"::varchar) and outcomes.source = s.source
    group by all
),

parts as (
    select pairs.*, least(1, coalesce(weight / nullif(total_weight, 0), 1)) as share
    from pairs
    left join totals using (source_row, source)
    where source_row is not null and (is_main or ($has_parts and parcels > 0 and weight > 0))
)

select source_row, target_row, pair, weight, share, outcome
from parts
join class_pairs using (source, target)
left join visits using (source_row, source, target)
where (is_main or share >= $min_part_share) and (is_candidate or outcome is not null)
