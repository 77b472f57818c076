-- One row is a row of `listed_parts`, in order, with its parcel's id, class and geometry.
select distinct on (part_index)
    coalesce(s.key, s."row"::varchar) as key,
    s.source,
    s.geometry,
    outcomes.key is not null as is_confirmed
from listed_parts
join class_pairs using (pair)
join source_rows as s on s."row" = source_row and s.source = class_pairs.source
left join (select * from outcomes where outcome = 'confirmed') as outcomes
    on outcomes.key = coalesce(s.key, s."row"::varchar)
    and outcomes.source = class_pairs.source
    and outcomes.target = class_pairs.target
order by part_index
