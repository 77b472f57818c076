-- One row is a district, with its match rate and the share of its weight that is not listed.
with totals as (
    select district, sum(weight order by source, target) as total_weight from cells group by district
),

listed_totals as (
    select district, exact_sum(weight, $scale) as listed_weight from mismatches group by district
)

select
    district,
    district_name,
    source_ids,
    target_ids,
    matched_ids,
    least(1, matched_ids / greatest(1, least(source_ids, target_ids))) as match_rate,
    1 - coalesce(listed_weight, 0) / nullif(total_weight, 0) as agreement
from district_ids
left join district_names using (district)
left join totals using (district)
left join listed_totals using (district)
order by district
