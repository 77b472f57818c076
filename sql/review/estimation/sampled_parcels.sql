-- One row is a parcel of a sample in the SQLite ledger, in the order of drawing.
select * from sampled_parcels order by rowid
