-- One row is a row with all required columns whose id is null, or repeats on neither side.
select * from complete_rows anti join main.repeated_hashes on hash(key) = key_hash
