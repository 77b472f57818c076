-- One row is a source row of an unlisted parcel whose salted hash is at most $max_hash.
with selected as materialized (
    select * from all_source_rows
    where hash(xor(if(key is null, hash("row"), hash(key)), $salt::ubigint)) <= $max_hash::ubigint
)

select * from selected
where not exists (from mismatches where mismatches.key = coalesce(selected.key, selected."row"::varchar))
