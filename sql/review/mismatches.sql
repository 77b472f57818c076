-- One row is a listed parcel, shown by its most urgent part; by priority, then score, then the largest first.
-- Geometries and areas come from the source, or else from the target. `target_rows` is empty when neither is needed.
-- `described` is materialized so that `ground_area` gets few, full batches.
with described as materialized (
    select
        listed.*,
        listed_pairs.pair_row,
        coalesce(s.key, listed.source_row::varchar) as key,
        s.key as parcel_id,
        s.district,
        coalesce(sw.area_m2, s.area_m2, tw.area_m2, t.area_m2) as recorded_m2,
        if($is_source_geometry, coalesce(sw.geometry, s.geometry), coalesce(tw.geometry, t.geometry)) as geometry,
        s.kept as source_kept,
        t.kept as target_kept
    from listed
    join listed_pairs using (pair)
    join source_rows as s on s."row" = listed.source_row and s.source = listed_pairs.source
    left join target_rows as t on t."row" = listed.target_row and t.target = listed_pairs.target
    left join source_merged as sw on sw."row" = s."row" and sw.source = s.source
        and sw.target is not distinct from s.target
    left join target_merged as tw on tw."row" = t."row" and tw.target = t.target
    where coalesce(s.target, listed_pairs.target) = listed_pairs.target
),

split_parcels as (
    select
        key,
        parcel_id is null as is_row_number,
        count(*) as part_count,
        sum(weight order by weight) as total_weight,
        first((pair, source_row, target_row) order by priority, score desc, weight desc, pair, source_row, target_row) as shown
    from described
    where key in (select key from described group by key having count(*) > 1)
    group by key, is_row_number
)

select
    described.key,
    pair_row,
    priority,
    score,
    detail,
    coalesce(recorded_m2, if(geometry is null, null, ground_area(geometry))) as area_m2,
    coalesce(total_weight, weight) as weight,
    round(share, 4) as share,
    coalesce(part_count, 1) as part_count,
    district, district_name, source_kept, target_kept, geometry
from described
left join split_parcels on split_parcels.key = described.key and is_row_number = (parcel_id is null)
left join district_names using (district)
where shown is null or shown is not distinct from (pair, source_row, target_row)
order by priority, score desc, area_m2 desc nulls last, weight desc, described.key, source_row
