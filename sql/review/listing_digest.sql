-- The one row is a digest of the listed parcels and their classes, which does not depend on their order.
select coalesce(bit_xor(md5_number(concat_ws(chr(31), key, source, target))), 0)::varchar as digest
from listed
