-- One row per inspected parcel and class pair, with its outcome in the ledger, or else in the `inspected` file.
select key, source, target, outcome from ledger
union all
select key, source, target, if(list_contains($outcomes, outcome), outcome, null)
from inspected
anti join ledger using (key, source, target)
order by all
