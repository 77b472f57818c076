-- One row per parcel of `selected_keys` and class pair that it is judged by: its main pair and, if $has_parts, each
-- other pair that covers at least $min_part_share of it.
with parts as (
    select
        s.key, pairs.source, pairs.target, pairs.is_main,
        pairs.weight / nullif(sum(pairs.weight) over (partition by pairs.source_row, pairs.source), 0) as share
    from pairs
    join source_rows as s on s."row" = pairs.source_row and s.source = pairs.source
    where s.key in (select key from selected_keys)
)

select key, source, target, bool_or(is_main) as is_main
from parts
where is_main or ($has_parts and share >= $min_part_share)
group by all
