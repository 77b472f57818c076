-- One row is a listed parcel that passes every filter that is set, in the order of the worklist.
-- `_index` is its position in the listing, by which `inspected_rows` refers to it.
select listed.* exclude (_index, _status, _priority, _area_m2, _is_inspected, _last_outcome), inspected_rows.last_outcome
from indexed as listed
left join inspected_rows using (_index)
where (len($sources::varchar[]) = 0 or list_contains($sources::varchar[], source))
    and (len($targets::varchar[]) = 0 or list_contains($targets::varchar[], target))
    and (len($prefixes::varchar[]) = 0 or list_bool_or([starts_with(key, digits) for digits in $prefixes::varchar[]]))
    and ($priority::bigint is null or _priority <= $priority::bigint)
    and ($min_area::double is null or _area_m2 >= $min_area::double)
    and ($status::varchar is null or _status = $status::varchar)
    and inspected_rows._is_omitted is not true
order by _index
limit $max_rows
