-- One row per layer row and distinct class of its id in the lookup table. The class is null if the id has none.
-- `_kept` has the --keep columns of the first lookup row with that id and class.
with classes as (
    select key, class, arg_min(kept, "row") as kept
    from lookup
    where class is not null
    group by key, class
)

select rows.*, classes.class as _class, classes.kept as _kept
from rows
left join classes using (key)
order by rows.row, classes.class
