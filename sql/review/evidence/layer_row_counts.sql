-- One row is a reason why polygons of a layer are not used, or null for those that are, with their count.
select
    case
        when geometry is null then 'no geometry'
        when file_row_number not in (select file_row_number from layer_overlaps) then 'not on a listed parcel'
    end as reason,
    count(*) as row_count
from layer_rows
group by reason
