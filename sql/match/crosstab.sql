-- One row is a class pair with weight above 0.
select source, target, exact_sum(weight, $scale) as weight, exact_sum(parcels, 1) as parcels
from cells
group by source, target
having max(cells.weight) > 0
order by all
