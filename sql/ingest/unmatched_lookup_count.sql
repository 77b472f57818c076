-- One row: the number of lookup table rows whose id is not in the layer.
select count(*) as row_count
from lookup
anti join rows using (key)
