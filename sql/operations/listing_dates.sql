-- One row per parcel that this release or an earlier one listed, with the first date.
select key, min(listed_on) as listed_on
from (
    select key, listed_on from previous_listing_dates
    union all
    select key, listed_on from previous_mismatches
    union all
    select key, listed_on from previous_resolved
    union all
    select key, $today from current_mismatches
)
group by key
order by key
