-- One row: the number of rows with an id, and the number of distinct (id, period) combinations.
select count(*) as row_count, count(distinct row(*columns('^(key|period)$'))) as id_count
from rows
where key is not null
