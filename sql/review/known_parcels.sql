-- One row is a class pair that the result holds for a requested id, the listed pairs first.
-- The classes are null for a parcel that only an earlier release had.
with parcels as (
    select key, source, target, score, true as is_listed from scored
    union all
    select key, source, target, null, false from records
    union all
    select key, source, target, null, false from unlisted
    union all
    select key, null, null, null, false from listing_dates
)
select *
from parcels
where ltrim(key, '0') in (select key from requested)
order by is_listed desc, score desc, source, target
