-- One row is a pair of an overlay, with its source parcel's district.
select pairs.*, districts.district
from overlay_pairs as pairs
left join (select distinct "row", district from source_rows) as districts on districts."row" = pairs.source_row
