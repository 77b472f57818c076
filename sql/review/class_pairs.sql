-- One row is a class pair that occurs, whatever its weight.
select source, target, exact_sum(weight, $scale) as weight, exact_sum(parcels, 1) as parcels
from cells
group by source, target
order by all
