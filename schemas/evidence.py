"""The columns that `--evidence` adds to the mismatches, and the intermediate table of a building register."""

from parcelwalk.schemas.model import BOOLEAN, FLOAT, TEXT, Column, Table

CASE_TYPE_ORDER = ("no_building_record", "registered_building", "built_before_1973", None, "farm_facility")
"""The order within a priority. None is a parcel without a case type."""

EVIDENCE_COLUMNS = Table(
    "mismatches",
    "With `--evidence`, a mismatch has these columns too, and those of any other table or layer",
    (
        Column(
            "case_type",
            TEXT,
            "For a built use: `no_building_record`, `registered_building`, `built_before_1973` or `farm_facility`. "
            "Null for other uses, and where the building register does not cover the town.",
            True,
        ),
        Column(
            "building_use", TEXT, "The main use of the lot's oldest building. Farm buildings are considered last.", True
        ),
        Column(
            "building_approved_on", TEXT, "Its approval date, as far as known: `1998-03-16`, `1999-01` or `1959`.", True
        ),
        Column("building_main_lot", TEXT, "The PNU of its main lot, if this parcel is one of its further lots.", True),
        Column("has_building_violation", BOOLEAN, "Whether AL_D010 flags a building on the lot as a violation.", True),
        Column("planning_zones", TEXT, "The zones of AL_D155 that contain the parcel, or part of it (저촉).", True),
        Column("predicted", TEXT, "The class that a `classify` result gives the parcel, or most of its pixels.", True),
        Column("predicted_confidence", FLOAT, "That prediction's `confidence`, for a classification of parcels.", True),
        Column("predicted_share", FLOAT, "That class's share of the parcel's pixels, for a classified map.", True),
    ),
    is_optional=True,
)

BUILDING_RECORDS = Table(
    "building_records",
    "A row of a building register (intermediate)",
    (
        Column("kind", TEXT, "`building` (표제부), `site` (총괄표제부), `further_lot` (부속지번) or `footprint`."),
        Column("record_id", TEXT, "The 관리건축물대장PK."),
        Column("pnu", TEXT, "The lot that the row describes, under its current district code. Null if it has none."),
        Column("main_pnu", TEXT, "For a further lot, the main lot of its building."),
        Column("use_code", TEXT, "The 주용도코드, whose first two of five characters are the use group."),
        Column("use_name", TEXT, "The name of that use."),
        Column("approval_text", TEXT, "The 사용승인일, as recorded."),
        Column("has_further_lots", BOOLEAN, "Whether the 외필지수 is above 0."),
        Column("has_violation", BOOLEAN, "The 위반건축물여부 of AL_D010."),
    ),
)
