-- One row is a reason why rows of a keyed table are not used, or null for those that are, with their count.
select
    case
        when key is null then 'blank id'
        when key not in (select key from parcel_keys) then 'not on a listed parcel'
    end as reason,
    count(*) as row_count
from evidence_rows
group by reason
