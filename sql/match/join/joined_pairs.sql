-- One row is a source and a target weighted key with the same parcel id. The pairs of an id share its weight.
-- Nearly all ids are unique on both sides, so those are joined separately, with fewer columns.
select
    s."row" as source_row,
    t."row" as target_row,
    s.source,
    t.target,
    case $weight_side when 'source' then s.weight when 'target' then t.weight else 1 end as weight,
    1::double as parcels,
    true as is_main,
    case when $has_district then s.district end as district,
    null::double as source_rows,
    null::double as target_rows
from source_side.unique_keys as s
join target_side.complete_rows as t using (key)

union all

select
    s."row",
    t."row",
    s.source,
    t.target,
    coalesce(s.weight * t.share, t.weight * s.share, s.share * t.share),
    s.share * t.share,
    true,
    s.district,
    -- Summed over the pairs of a weighted key, each of these equals its row count. Null means 1.
    s.distinct_rows * t.share,
    t.distinct_rows * s.share
from source_side.repeated_keys as s
join target_side.repeated_keys as t using (key)
