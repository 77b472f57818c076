"""The tables of a `match` result."""

from parcelwalk.schemas.model import BOOLEAN, FLOAT, FLOAT_LIST, INTEGER, TEXT, TEXT_LIST, WKB, Column, Table

FORMAT_VERSION = 1

SOURCE = Column("source", TEXT, "The source class's code.")
TARGET = Column("target", TEXT, "The target class's code.")
SOURCES = Column("sources", TEXT_LIST, "The source classes.")
TARGETS = Column("targets", TEXT_LIST, "The target classes.")
SOURCE_LABEL = Column("source_label", TEXT, "The source class's label, or else its code.")
TARGET_LABEL = Column("target_label", TEXT, "The target class's label, or else its code.")
WEIGHT = Column("weight", FLOAT, "Parcels, square metres or the summed column: see `unit` in `summary.json`.")
PARCELS = Column("parcels", FLOAT, "The sample size on which the weight is based.")
GROUP = Column("group", INTEGER, "The group number, from 1, by descending weight. Null if the class has no group.")
F_MEASURE = Column("f_measure", FLOAT, "2 × shared weight / (source weight + target weight). Null if a side is empty.")
SUPPORT = Column("support", FLOAT, "The share of bootstrap resamples in which exactly this set of classes recurs.")
SUPPORT_IF_DRAWN = Column("support_if_drawn", FLOAT, "`support`, ignoring classes that are absent from a resample.")
RELATION = Column(
    "relation", TEXT, "The source is `equivalent` to, `narrower` or `broader` than, or `overlaps` the target."
)
PRIORITY = Column("priority", INTEGER, "1 is the highest priority.")

PAIRS = Table(
    "pairs",
    "A source row and a target row that describe the same parcel or area (intermediate)",
    (
        Column("source_row", INTEGER, "The source's `row`. Null for a raster."),
        Column("target_row", INTEGER, "The target's `row`; in an overlay, the class's largest. Null for a raster."),
        SOURCE,
        TARGET,
        WEIGHT,
        PARCELS,
        Column(
            "is_main", BOOLEAN, "Whether this pair represents the source parcel: in an overlay, its largest overlap."
        ),
        Column("district", TEXT, "The source row's district code. Absent in an overlay.", True),
        Column(
            "source_rows", FLOAT, "The pair's share of the source's rows; null means 1. Absent in an overlay.", True
        ),
        Column(
            "target_rows", FLOAT, "The pair's share of the target's rows; null means 1. Absent in an overlay.", True
        ),
    ),
)

CROSSTAB = Table("crosstab", "A class pair with weight above 0", (SOURCE, TARGET, WEIGHT, PARCELS))

HIERARCHY = Table(
    "hierarchy",
    "A merge of the single-linkage tree",
    (
        Column("merge", INTEGER, "The index in the merge order, from 1."),
        SOURCES,
        TARGETS,
        Column("distance", FLOAT, "The embedding distance at which the two children merge."),
        F_MEASURE,
        SUPPORT,
        SUPPORT_IF_DRAWN,
        Column("first_part", TEXT, "The first child: `merge:N`, `source:CODE` or `target:CODE`."),
        Column("second_part", TEXT, "The second child, in the same format."),
    ),
)

GROUPS = Table(
    "groups",
    "An M:N group of the recommended crosswalk",
    (GROUP, SOURCES, TARGETS, F_MEASURE, SUPPORT, SUPPORT_IF_DRAWN, WEIGHT),
)

CLASSES = Table(
    "classes",
    "A class",
    (
        Column("side", TEXT, "`source` or `target`."),
        Column("code", TEXT, "The class's code."),
        Column("label", TEXT, "Its label in the legend, or else its code."),
        Column("label_en", TEXT, "Its English label, under the Korean profile.", True),
        WEIGHT,
        GROUP,
        Column("embedding", FLOAT_LIST, "Its coordinates in the Laplacian embedding. Null if its weight is 0."),
        Column("part", INTEGER, "Its connected component, from 1. Coordinates are comparable only within a component."),
        PARCELS,
        Column(
            "support",
            FLOAT,
            "The share of resamples in which it stays grouped with its main mapped class, or stays ungrouped.",
        ),
    ),
)

CROSSWALK = Table(
    "crosswalk",
    "A pair within a group that is more frequent than expected under independence, or is pinned",
    (
        SOURCE,
        TARGET,
        GROUP,
        RELATION,
        WEIGHT,
        Column("source_share", FLOAT, "The pair's share of the source class's weight, 0 to 1."),
        Column("target_share", FLOAT, "The pair's share of the target class's weight, 0 to 1."),
        Column("is_pinned", BOOLEAN, "Whether the overrides pin this pair."),
        SOURCE_LABEL,
        TARGET_LABEL,
    ),
)

REVIEW = Table(
    "review",
    "A pair to review, ordered by its source class's weight outside the crosswalk (a sheet of `crosswalk.xlsx`)",
    (
        SOURCE,
        SOURCE_LABEL,
        TARGET,
        TARGET_LABEL,
        Column("action", TEXT, "For the analyst to fill in: `pin` or `forbid`. Earlier overrides are repeated."),
        Column(
            "is_in_crosswalk",
            BOOLEAN,
            "If false, the pair has at least 10% of its source class's weight, or is forbidden.",
        ),
        WEIGHT,
        CROSSWALK.columns[5],
        Column("source_support", FLOAT, "The source class's `support`."),
    ),
    is_optional=True,
)

EXPECTED = Column("expected", TEXT, "The target classes expected for the source class, the most probable first.")
AREA = Column("area_m2", FLOAT, "The measured or recorded area. Null if unknown.")
SCORE = Column("score", FLOAT, "The probability that the records are discrepant, 0 to 1. Absent before 0.3.", True)
REASON = Column("reason", TEXT, "Why it is listed, in plain words. Absent before 0.3.", True)

MISMATCHES = Table(
    "mismatches",
    "A source parcel whose records are probably discrepant, or break a rule; by priority, descending score, then size",
    (
        Column("key", TEXT, "The parcel id, or else the row's number in the source, from 1."),
        SOURCE,
        TARGET,
        SOURCE_LABEL,
        TARGET_LABEL,
        EXPECTED,
        PRIORITY,
        SCORE,
        REASON,
        AREA,
        WEIGHT,
        Column("share", FLOAT, "In an overlay of polygons, this pair's share of the parcel, 0 to 1.", True),
        Column(
            "part_count", INTEGER, "Its listed parts or records. The most urgent is shown; `weight` is of all.", True
        ),
        Column("district", TEXT, "The district's code, under the Korean profile.", True),
        Column("district_name", TEXT, "The district's name.", True),
        Column("geometry", WKB, "The parcel's geometry (GeoParquet), if either side has one.", True),
    ),
    is_optional=True,
)

MISMATCH_PAIRS = Table(
    "mismatch_pairs",
    "A class pair on the worklist, with the totals of the parcels shown under it; by priority, then parcel count",
    (
        SOURCE,
        TARGET,
        SOURCE_LABEL,
        TARGET_LABEL,
        EXPECTED,
        PRIORITY,
        SCORE,
        REASON,
        Column("mismatches", INTEGER, "Its row count in `mismatches.parquet`. Null if parcels cannot be listed."),
        WEIGHT,
        Column("interior_weight", FLOAT, "Between two rasters, the part of `weight` away from class boundaries.", True),
        AREA,
        Column("is_learnt", BOOLEAN, "Whether the pair is in the crosswalk, and is listed because it is not expected."),
    ),
)

HOTSPOTS = Table(
    "hotspots",
    "A cell of a square grid over the parcels, for the map of mismatches",
    (
        Column("x", FLOAT, "The x coordinate of the cell's centre, in the CRS of the parcels."),
        Column("y", FLOAT, "The y coordinate of the cell's centre, in the CRS of the parcels."),
        Column("size", FLOAT, "The cell's side length, in the same units."),
        Column("parcels", INTEGER, "The number of parcels whose first vertex is in the cell."),
        Column("mismatches", INTEGER, "The number of those parcels that are on the worklist."),
    ),
    is_optional=True,
)

DISTRICTS = Table(
    "districts",
    "A district, under the Korean profile",
    (
        Column("district", TEXT, "The district's code."),
        Column("district_name", TEXT, "The district's name."),
        Column("source_ids", INTEGER, "Distinct source ids with a class."),
        Column("target_ids", INTEGER, "Distinct target ids with a class."),
        Column("matched_ids", INTEGER, "Ids on both sides."),
        Column("match_rate", FLOAT, "`matched_ids` as a share of the smaller side's."),
        Column("agreement", FLOAT, "The share of the district's weight that is not listed as a mismatch."),
    ),
    is_optional=True,
)

SIDE = CLASSES.columns[0]

CLASS_COUNTS = Table(
    "census",
    "An ingested class, or the blank class (intermediate)",
    (
        SIDE,
        Column("code", TEXT, "The class's code. Null for the blank class."),
        Column("rows", INTEGER, "The number of rows with this class."),
        Column("is_known", BOOLEAN, "Whether the legend lists it. Null without a legend."),
    ),
)

CHANGES = Table(
    "changes",
    "A class of either of two compared results; changed classes first, then by descending weight",
    (
        SIDE,
        *CLASSES.columns[1:3],
        Column("change", TEXT, "`changed` (its mapped classes differ), `only_first`, `only_second` or `same`."),
        Column("first_partners", TEXT_LIST, "The classes that the first result's crosswalk maps it to."),
        Column("second_partners", TEXT_LIST, "The classes that the second result's crosswalk maps it to."),
        Column("first_share", FLOAT, "Its share of the first result's total, 0 to 1."),
        Column("second_share", FLOAT, "Its share of the second result's total, 0 to 1."),
    ),
)

LEGENDS = Table(
    "legends",
    "A class of a supplied legend or of the profile's code list, whether or not it occurs",
    (*CLASSES.columns[:3], Column("parent", TEXT, "The code of its parent class.")),
    is_optional=True,
)
