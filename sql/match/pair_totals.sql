-- One row is a district (null if the input has none), with the counts of ids and input rows that its pairs use.
select
    district,
    round(fsum(parcels))::bigint as ids,
    round(fsum(coalesce(source_rows, 1)))::bigint as source_rows,
    round(fsum(coalesce(target_rows, 1)))::bigint as target_rows
from pairs
group by district
