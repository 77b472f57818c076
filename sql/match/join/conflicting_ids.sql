-- The one row counts the ids that have several source classes, and those that have several target classes.
with class_counts as (
    select count(distinct source) as source_count, count(distinct target) as target_count
    from repeated_keys
    group by key
)

select
    null::varchar as district,
    count(*) filter (source_count > 1) as source_conflicting_ids,
    count(*) filter (target_count > 1) as target_conflicting_ids
from class_counts
