-- One row is a listed parcel that one side delivers as several rows of one class, under the first of those rows.
-- As with --weight, an area that repeats on them counts once, and different areas add up.
with first_rows as (
    select "row", key, source, target
    from side_rows
    where "row" in (select if($is_source, source_row, target_row) from listed)
),

parcel_rows as (
    select first_rows."row" as first_row, other."row", other.source, other.target
    from first_rows
    join side_rows as other on other.key = first_rows.key
    where other.source is not distinct from first_rows.source and other.target is not distinct from first_rows.target
    qualify count(*) over (partition by first_row, other.source, other.target) > 1
)

select
    first_row as "row",
    parcel_rows.source,
    parcel_rows.target,
    sum(distinct area_m2 order by area_m2) as area_m2,
    list(distinct geometry order by geometry) filter (geometry is not null) as geometries
from parcel_rows
join side_rows using ("row")
group by all
