-- One row is a distinct class of an id that repeats on either side, with its share of the parcel and its weight.
-- A value of the weight column that repeats on the rows of an id is counted once.
-- A class table may give one input row several classes. Each has a `row_share`, so the row is counted once in total.
with distinct_values as (
    select
        key, source, target,
        min("row") as "row",
        min(district) as district,
        count(*) as duplicate_count,
        1 / count(*) over (partition by key, min("row")) as row_share,
        weight / count(*) over (partition by key, weight) as weight_share
    from complete_rows
    semi join main.repeated_hashes on hash(key) = key_hash
    where key is not null
    group by key, source, target, weight
)

select
    min("row") as "row",
    key, source, target,
    min(district) as district,
    sum(weight_share order by weight_share) as weight,
    1 / count(*) over (partition by key) as share,
    sum(row_share) as distinct_rows,
    sum((duplicate_count - 1) * row_share) as repeated_rows
from distinct_values
group by key, source, target
