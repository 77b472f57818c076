-- One row is a listed parcel that was inspected with its present classes.
-- The ledger is read live, so it takes precedence over what a release stored when it was built.
select
    _index,
    coalesce(outcomes.outcome, _last_outcome) as last_outcome,
    coalesce(outcomes.outcome = 'dismissed', _is_inspected, false) as _is_omitted
from (select key, source, target, _index, _is_inspected, _last_outcome from indexed)
left join outcomes using (key, source, target)
where outcomes.outcome is not null or _last_outcome is not null or _is_inspected
