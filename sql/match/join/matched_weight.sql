-- The one row is the total weight of one side's weighted keys that have a match: the expected sum of the pair weights.
select coalesce(fsum(coalesce(weight, share)), 0) as weight
from weighted_keys
where not $is_join or hash(key) in (select key_hash from shared_hashes)
