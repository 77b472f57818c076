-- One row per input row whose parcel also has a row with a later period (year and month).
with latest_periods as (
    select key, max(period) as period
    from rows
    where key is not null
    group by key
    having min(period) < max(period)
)

select rows.row
from rows
join latest_periods using (key)
where rows.period < latest_periods.period
