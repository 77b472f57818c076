-- One row is a district (null if the input has none), with the id and row counts of one side's weighted keys.
select
    district,
    round(fsum(share))::bigint as ids,
    round(sum(distinct_rows))::bigint as distinct_rows,
    round(sum(repeated_rows))::bigint as repeated_rows
from weighted_keys
group by district
