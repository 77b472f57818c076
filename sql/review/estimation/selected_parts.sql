-- One row is a main pair of a selected parcel, with the columns that review/mismatches reads from `listed`.
select
    source_row,
    target_row,
    source as part_source,
    target as part_target,
    dense_rank() over (order by source, target) as pair,
    weight,
    1::double as share,
    0::double as score,
    0 as priority,
    '' as detail
from pairs
where is_main and source_row in (select "row" from source_rows)
