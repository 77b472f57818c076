-- One row is a drop reason, with the count of $side rows that are null in a required column. Only the first reason of
-- a row is counted. $key, $source, $target and $weight are true if that column is required.
with reasons as (
    select "row", case
        when key is null and $key then 'blank id'
        when source is null and $source then if($side = 'source', 'blank class', 'blank other class')
        when target is null and $target then if($side = 'target', 'blank class', 'blank other class')
        when weight is null and $weight then 'blank weight'
    end as reason
    from side_rows
    where (key is null and $key) or (source is null and $source) or (target is null and $target)
        or (weight is null and $weight)
)

select reason, count(distinct "row") as "rows" from reasons group by reason order by reason
