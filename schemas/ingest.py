"""The intermediate table that ingest writes for tabulation."""

from parcelwalk.schemas.model import FLOAT, INTEGER, TEXT, WKB, Column, Table

ROWS = Table(
    "rows",
    "A row of the user's input",
    (
        Column("row", INTEGER, "The input row number, from 1. Repeated only for the classes of a --source-table."),
        Column("key", TEXT, "The parcel id, normalized for comparison with the other side's. Null if blank.", True),
        Column("source", TEXT, "The source class. Null if blank.", True),
        Column("target", TEXT, "The target class. Null if blank.", True),
        Column("weight", FLOAT, "The --weight value or --table cell: finite and non-negative. Null if blank.", True),
        Column("parcels", FLOAT, "The sample size of a --table cell, if the table has one.", True),
        Column("district", TEXT, "The district's code, under the Korean profile.", True),
        Column("area_m2", FLOAT, "The recorded area, under the Korean profile.", True),
        Column("period", INTEGER, "The year and month of the record, as 202601, under the Korean profile.", True),
        Column(
            "price", FLOAT, "The official price in won per m². This and the next five are parcel characteristics.", True
        ),
        Column("zoning", TEXT, "The first zoning district (용도지역).", True),
        Column("terrain", TEXT, "The terrain class (지형높이).", True),
        Column("form", TEXT, "The parcel's shape class (지형형상).", True),
        Column("road", TEXT, "The road access class (도로접면).", True),
        Column("category", TEXT, "The land category that the source itself records, as an official code.", True),
        Column("geometry", WKB, "WKB in the side's CRS, unmodified. Null if missing.", True),
    ),
)
