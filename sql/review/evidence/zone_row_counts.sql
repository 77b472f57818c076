-- One row is a reason why rows of AL_D155 are not used, or null for those that are, with their count.
select
    case
        when key is null then 'blank id'
        when key not in (select key from parcels) then 'not on a listed parcel'
        when relation = '접함' then 'only adjoining'
    end as reason,
    count(*) as row_count
from evidence_rows
group by reason
