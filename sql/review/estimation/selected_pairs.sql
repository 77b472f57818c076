-- One row is a class pair of the selected parcels, with the columns that `write_mismatches` reads from `listed_pairs`.
select
    pair,
    pair - 1 as pair_row,
    source,
    target,
    coalesce(s.label, source) as source_label,
    coalesce(t.label, target) as target_label,
    '' as expected,
    '' as reason
from (select distinct pair, part_source as source, part_target as target from listed)
left join classes as s on s.side = 'source' and s.code = source
left join classes as t on t.side = 'target' and t.code = target
order by pair
