-- One row is a source feature and a target class that it overlaps; `target_row` is the largest overlap of that class.
-- `intersect_geometries` calls the kernels, and returns a source geometry's intersections by target class.
-- Features with identical coordinates are one geometry, of which each has an equal `share`.
with intersections as (
    select unnest(intersect_geometries(geometry_index), recursive := true)
    from range($geometry_count) as geometries (geometry_index)
)

select
    source_features."row" as source_row,
    nullif(target_row, 0) as target_row,
    source_features.class as source,
    target_classes.class as target,
    weight * share * density as weight,
    parcels * share as parcels,
    target_class = main_class and source_row is not null as is_main
from intersections
join target_classes using (target_class)
join source_features using (source_geometry)
