-- One row is a class pair on the worklist. If $has_rows, its figures are those of its listed parcels.
with totals as (
    select
        source, target,
        count(*) as mismatches,
        min(priority) as priority,
        favg(score) as score,
        exact_sum(weight, $scale) as weight,
        fsum(area_m2) as area_m2
    from mismatches
    group by source, target
)

select
    source, target, source_label, target_label, expected, reason, is_learnt, mismatches,
    coalesce(totals.priority, listed_pairs.priority) as priority,
    round(coalesce(totals.score, listed_pairs.score), 4) as score,
    coalesce(totals.weight, cell_weight) as weight,
    round(totals.area_m2, 2) as area_m2
from listed_pairs
left join totals using (source, target)
where mismatches is not null or (not $has_rows and cell_weight > 0)
order by priority, mismatches desc, weight desc, source, target
