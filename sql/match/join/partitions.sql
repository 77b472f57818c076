-- One row is the partition index of an input row, in input order. Rows with a null id are partitioned by row number.
-- The casts are needed: mixing signed and unsigned operands promotes to 128 bits, where modulo is ten times slower.
select (if(key is null, "row", (hash(key) >> 32)::bigint) % $partition_count::bigint)::usmallint as partition_index
from side_rows
