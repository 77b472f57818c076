-- One row is a listed parcel and a polygon that overlaps it by more than a sliver. A point parcel has no area.
-- `candidates` is materialized so that the join has one condition, which a spatial join requires.
with polygons as (
    select file_row_number, try(st_makevalid(st_geomfromwkb(geometry))) as polygon from layer_rows
),

candidates as materialized (
    select
        parcel_index,
        file_row_number,
        st_intersection(parcel_geometry, polygon) as intersection,
        least(st_area(parcel_geometry), st_area(polygon)) as smaller_area
    from polygons
    join parcel_geometries on st_intersects(polygon, parcel_geometry)
)

select parcel_index, file_row_number, intersection
from candidates
where st_area(intersection) >= $min_overlap_share * smaller_area
