-- One row is a listed parcel, in worklist order, with the zones that contain it or part of it (저촉).
with zones as (
    select distinct key, if(relation = '저촉', zone || ' (저촉)', zone) as zone
    from evidence_rows
    where relation is distinct from '접함' and key in (select key from parcels)
)

select string_agg(zone, '; ' order by zone) as planning_zones
from parcels
left join zones using (key)
group by parcel_index
order by parcel_index
