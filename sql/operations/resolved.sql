-- One row per parcel of the previous worklist that is no longer listed, with the cause.
-- Rules allow every pair that they do not list. A score also omits doubtful pairs, so without rules a changed record
-- agrees only if its pair is pinned, or is common and is either in the crosswalk or lists no other parcel.
with removed as (
    select distinct on (key) key, source, target, listed_on
    from previous_mismatches
    anti join current_mismatches using (key)
    order by key, source, target
),

suspect_pairs as (
    select source, target
    from current_mismatches
    anti join (select * from outcomes where outcome = 'confirmed') as confirmed using (key, source, target)
    anti join crosswalk using (source, target)
),

agreeing_pairs as (
    select source, target from pinned_pairs
    union
    select source, target from crosstab anti join suspect_pairs using (source, target) where parcels >= $min_parcels
),

current_pairs as (
    select
        key,
        bool_or(parts.source = removed.source and parts.target = removed.target) as is_same_record,
        bool_and($has_rules or agreeing_pairs.source is not null) as is_agreeing,
        first({'source': parts.source, 'target': parts.target} order by is_main desc, parts.source, parts.target) as pair
    from removed
    join parts using (key)
    left join agreeing_pairs on parts.source = agreeing_pairs.source and parts.target = agreeing_pairs.target
    group by key
),

delivered as (
    select key from source_rows semi join removed using (key)
    intersect
    select key from target_rows semi join removed using (key)
),

explained as (
    select
        *,
        case
            when pair is null then if(key in (select key from delivered), 'blank', 'parcel')
            when not is_same_record and $are_classes_redefined then 'setting'
            when not is_same_record then if(is_agreeing, 'record', 'score')
            when is_overridden then 'pin'
            when was_confirmed and not is_confirmed then 'inspection'
            else $default_cause
        end as cause
    from removed
    left join current_pairs using (key)
    left join (select *, true as is_overridden from overridden_pairs) using (source, target)
    left join (
        select
            key, source, target,
            previous_outcomes.outcome = 'confirmed' as was_confirmed,
            outcomes.outcome is not distinct from 'confirmed' as is_confirmed
        from previous_outcomes
        left join outcomes using (key, source, target)
    ) using (key, source, target)
)

select
    key,
    if(cause = 'record', 'resolved', 'withdrawn') as status,
    cause,
    listed_on,
    explained.source as previous_source,
    explained.target as previous_target,
    if(is_same_record, explained.source, pair.source) as source,
    if(is_same_record, explained.target, pair.target) as target
from explained
order by key
