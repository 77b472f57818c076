-- One row is a listed parcel, in worklist order, with its share in a layer and the attributes of its largest overlap.
with totals as (
    select
        parcel_index,
        st_area(st_union_agg(intersection)) as covered_area,
        first(file_row_number order by st_area(intersection) desc, file_row_number) as file_row_number
    from layer_overlaps
    group by parcel_index
)

select
    case
        when parcel_geometry is null then null
        when totals.file_row_number is null then 0
        else least(1, round(covered_area / nullif(st_area(parcel_geometry), 0), 4))
    end::double as share,
    layer_rows.* exclude (geometry, file_row_number)
from parcel_geometries
left join totals using (parcel_index)
left join layer_rows on layer_rows.file_row_number = totals.file_row_number
order by parcel_index
