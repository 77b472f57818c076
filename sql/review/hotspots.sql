-- One row is a square of a grid over the parcels, with how many lie in it and how many of those are mismatches.
-- The grid is sized by the middle 99.8% of the parcels, so that a few outliers do not make it coarse.
with vertices as (
    select x, y, false as is_mismatch from positions
    union all
    select x, y, true from mismatch_positions
),

extent as (
    select quantile_disc(x, [0.001, 0.999]) as xs, quantile_disc(y, [0.001, 0.999]) as ys, count(*) as parcels
    from vertices
    where not is_mismatch
),

grid as (
    select
        xs[1] as left_edge,
        ys[1] as bottom_edge,
        coalesce(nullif(greatest(xs[2] - xs[1], ys[2] - ys[1]), 0), 1) / least(80, ceil(sqrt(parcels / 2))) as size
    from extent
)

select
    left_edge + round((x - left_edge) / size) * size as x,
    bottom_edge + round((y - bottom_edge) / size) * size as y,
    size,
    -- A parcel of several rows may start at another vertex.
    greatest(count(*) filter (not is_mismatch), count(*) filter (is_mismatch)) as parcels,
    count(*) filter (is_mismatch) as mismatches
from vertices, grid
group by 1, 2, 3
order by 1, 2
