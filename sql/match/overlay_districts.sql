-- One row is a district of an overlay, with its counts of classified source features, classified target features, and
-- source features that intersect a target.
with district_counts as (
    select district, count(distinct "row") as source from source_rows where source is not null group by all
    union all by name
    select district, count(distinct "row") as target from target_rows where target is not null group by all
    union all by name
    select district, count(distinct source_row) as matched from pairs group by all
)

select district, coalesce(max(source), 0), coalesce(max(target), 0), coalesce(max(matched), 0)
from district_counts
where district is not null
group by district
order by district
