-- One row is a source parcel, with the pair that it is judged by, its position, and the index of its predicted class.
-- The position is that of its target row if $is_target.
with judged as (
    select source_row, min(pair) as pair, min(if($is_target, target_row, source_row)) as position_row
    from pairs
    join class_pairs using (source, target)
    where is_main
    group by source_row
),

predicted as (
    select s."row" as source_row, min(prediction) as prediction
    from (select key, dense_rank() over (order by predicted) - 1 as prediction from predictions where predicted is not null)
    join source_rows as s using (key)
    group by all
)

select distinct on (source_row) source_row as "row", pair, x, y, prediction
from judged
left join positions on positions."row" = position_row
left join predicted using (source_row)
order by source_row
