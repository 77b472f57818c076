-- One row per worklist row, in worklist order, with the history of its parcel.
-- `records` has only main pairs, so another part counts as unchanged if the parcel's main pair is.
with previous_rows as (
    select key, source, target from previous_records semi join current_mismatches using (key)
),

previous_pairs as (
    select key, min({'source': source, 'target': target}) as pair from previous_rows group by key
),

unchanged as (
    select key, source, target from previous_rows
    union
    select key, source, target from previous_mismatches
    union
    select key, source, target
    from parts
    where not is_main and key in (select key from parts semi join previous_rows using (key, source, target))
),

compared as (
    select
        current_mismatches.*,
        listing_dates.listed_on,
        previous_pairs.pair,
        key in (select key from previous_mismatches) as is_continuing,
        unchanged.key is not null as is_same_record,
        overridden_pairs.source is not null as is_overridden,
        outcomes.outcome,
        outcomes.key is not null as is_visited
    from current_mismatches
    join listing_dates using (key)
    left join previous_pairs using (key)
    left join unchanged using (key, source, target)
    left join overridden_pairs using (source, target)
    left join outcomes using (key, source, target)
)

select
    if(is_continuing, 'continuing', 'new') as status,
    case
        when $is_first then null
        when pair is null then 'parcel'
        when not is_same_record then if($are_classes_redefined, 'setting', 'record')
        when is_continuing then null
        when is_overridden then 'pin'
        when outcome = 'confirmed' then 'inspection'
        else $default_cause
    end as cause,
    listed_on,
    if(is_same_record, null, pair.source) as previous_source,
    if(is_same_record, null, pair.target) as previous_target,
    is_visited and coalesce(outcome, 'dismissed') = 'dismissed' as is_inspected,
    outcome as last_outcome
from compared
order by file_row_number
