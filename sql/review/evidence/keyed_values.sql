-- One row is a listed parcel, in worklist order, with the distinct values of each column of its rows in a keyed table.
with value_lists as (
    select key as parcel_key, list_sort(list_distinct(list(columns(*))))
    from evidence_rows
    where key in (select key from parcel_keys)
    group by parcel_key
),

ordered as (
    select parcel_index, value_lists.* exclude (parcel_key)
    from parcel_keys
    left join value_lists on parcel_key = parcel_keys.key
)

select
    nullif(array_to_string(list_slice(columns(* exclude (parcel_index)), 1, $max_value_count), '; '), '')
        || if(len(columns(* exclude (parcel_index))) > $max_value_count, '; …', '')
from ordered
order by parcel_index
