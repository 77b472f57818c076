-- One row is a class code of $side (null for a missing class), with its row count.
select if($side = 'source', source, target) as code, count(*) as "rows"
from side_rows
group by all
order by all
