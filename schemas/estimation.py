"""The tables of `sample` and `estimate`."""

from parcelwalk.schemas.match import SOURCE, SOURCE_LABEL, TARGET, TARGET_LABEL
from parcelwalk.schemas.model import FLOAT, INTEGER, TEXT, WKB, Column, Table

DISCREPANT, CONSISTENT = "discrepant", "consistent"
"""The classes of a parcel or cell whose two records disagree, and of one whose records agree."""
UNLISTED_STRATUM = "unlisted"

_KEY = Column("key", TEXT, "The parcel id, or else the row's number in the source, from 1.")
_STRATUM = Column("stratum", TEXT, "The stratum's name.")
_UNIT_COUNT = Column("unit_count", INTEGER, "The number of parcels or cells in the stratum.")
_SAMPLE_ID = Column("sample_id", TEXT, "A digest of the result and the sampled parcels.")

UNLISTED = Table(
    "unlisted",
    "A parcel of a simple random sample of about 5,000 that `match` does not list, from which `sample` draws. It has "
    "the columns of `mismatches` that describe a parcel",
    (_KEY, SOURCE, TARGET, Column("geometry", WKB, "The parcel's geometry, if either side has one.", True)),
    is_optional=True,
)

SAMPLE = Table(
    "sample",
    "A sampled parcel or cell, in random order. This is the file that `sample` writes",
    (
        _STRATUM,
        Column("map_class", TEXT, "The cell's class, or the parcel's target class."),
        Column("reference_class", TEXT, "To fill in: the true class, in the same legend. Blank if not observed."),
        Column("area_m2", FLOAT, "The unit's area. It weights the unit if the strata have areas.", True),
    ),
)

STRATA = Table(
    "strata",
    "A stratum. `sample` writes it as `<sample>.strata.csv`, and `estimate` adds the last two columns",
    (
        _STRATUM,
        _UNIT_COUNT,
        Column("area_m2", FLOAT, "The stratum's area. Without it, no area is estimated.", True),
        Column("map_class", TEXT, "The map class of all its units, if they have one and it is not `stratum`.", True),
        Column("sampled_count", INTEGER, "Its units in the sample.", True),
        Column("observed_count", INTEGER, "Those that have a reference class, or a decided outcome.", True),
    ),
)

ESTIMATES = Table(
    "estimates",
    "An estimate for the whole population. `classify --test` writes it too, when the test labels have strata",
    (
        Column(
            "measure",
            TEXT,
            "From reference classes: `overall_accuracy`, `users_accuracy`, `producers_accuracy`, `proportion`, "
            "`area_m2`. From outcomes: `discrepancy_rate`, `discrepancies`, `unlisted_discrepancies`, "
            "`worklist_precision`, `worklist_recall`. From the ledger, and not an estimate: `confirmation_rate`.",
        ),
        Column("class", TEXT, "The class. Null for a measure of all classes."),
        Column("value", FLOAT, "The estimate. Null if a stratum that it depends on has no observed unit."),
        Column("standard_error", FLOAT, "Null if a stratum that it depends on has under two, and is not complete."),
        Column("lower", FLOAT, "The lower limit of the 95% confidence interval."),
        Column("upper", FLOAT, "The upper limit."),
    ),
)

ERROR_MATRIX = Table(
    "error_matrix",
    "A pair of a map class and a reference class that occurs in the sample",
    (
        SAMPLE.columns[1],
        Column("reference_class", TEXT, "The true class."),
        Column("sample_count", INTEGER, "The sampled units with this pair."),
        Column("proportion", FLOAT, "Its estimated share of the population. Null if a stratum has no observed unit."),
    ),
    is_optional=True,
)

SAMPLED_PARCELS = Table(
    "sampled_parcels",
    "A parcel that `sample` drew. This table is in the SQLite ledger, where `estimate RESULT` reads it",
    (
        _SAMPLE_ID,
        Column("result_id", TEXT, "A checksum of the result's counts by class pair."),
        Column("drawn_at", TEXT, "The time of the first draw of this sample (UTC)."),
        _KEY,
        SOURCE,
        TARGET,
        Column("row_numbering", TEXT, "As in `inspections`."),
        _STRATUM,
        _UNIT_COUNT,
    ),
)

VISITS = Table(
    "visits",
    "A class pair whose listed parcels were visited, by descending number of visits. Each parcel counts once",
    (
        SOURCE,
        TARGET,
        SOURCE_LABEL,
        TARGET_LABEL,
        Column("confirmed", INTEGER, "The parcels whose latest outcome is `confirmed`."),
        Column("dismissed", INTEGER, "Those whose latest outcome is `dismissed`."),
        Column("revisit", INTEGER, "Those that are undecided."),
        Column("confirmation_rate", FLOAT, "`confirmed` / (`confirmed` + `dismissed`). Null if both are 0."),
    ),
    is_optional=True,
)
