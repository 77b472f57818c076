-- One row is a reason why rows of the building register are not used, or null for those that are, with their count.
select
    case
        when pnu is null then 'without a lot number'
        when kind = 'footprint' then 'without a register entry'
        when pnu in (select key from parcels) then null
        when kind != 'further_lot' and pnu in (select main_pnu from lot_buildings where main_pnu is not null) then null
        else 'not on a listed parcel'
    end as reason,
    count(*) as row_count
from evidence_rows
group by reason
