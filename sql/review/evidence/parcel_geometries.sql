-- One row is a listed parcel, with its valid geometry in the layer's CRS, or null if it has none.
select parcel_index, try(st_makevalid(st_geomfromwkb(geometry))) as parcel_geometry from parcel_wkb
