"""The tables of a classification, and the checks on the two stages that a refresh runs."""

from dataclasses import replace

import pyarrow as pa

from parcelwalk.schemas.model import BOOLEAN, FLOAT, INTEGER, RETRY_REMEDIATION, TEXT, WKB, Check, Column, Suite, Table

_ROW = Column("row", INTEGER, "The input row number, from 1.")
_KEY = Column("key", TEXT, "The parcel id.", True)
_RECORDED = Column("recorded", TEXT, "The label in the input. Null if blank.")
_CLUSTER = Column("cluster", INTEGER, "The best-matching unit of the SOM, from 1.")
_GEOMETRY = Column("geometry", WKB, "The parcel's geometry.", True)
_DESCRIPTION = Column("description", TEXT, "The features that distinguish the cluster or clusters, as text.")

RULES = Table(
    "rules",
    "A rule. The first match applies. Each region that the rules use adds a column of values, where null matches any",
    (
        Column("rule", INTEGER, "Its index in the rule list, from 1."),
        Column("label", TEXT, "The class that it assigns."),
        Column(
            "support", INTEGER, "The training pixels or parcels that it labels; for a pure fallback, that it matches."
        ),
        Column("confidence", FLOAT, "The share of the support that has this label."),
        Column("clusters", pa.list_(INTEGER), "The clusters that it applies to. Null matches any."),
        Column("conditions", TEXT, "The IF part, as in rules.txt."),
        _DESCRIPTION,
    ),
)

CLUSTERS = Table(
    "clusters",
    "A unit of the self-organising map",
    (
        _CLUSTER,
        Column("grid_row", INTEGER, "Its row on the map, from 1."),
        Column("grid_column", INTEGER, "Its column on the map, from 1."),
        Column("label", TEXT, "Its class where no region applies. Null if the unit is empty."),
        Column("support", INTEGER, "The training pixels or parcels in it."),
        Column("distance", FLOAT, "The U-matrix: its mean distance to its neighbours on the map."),
        _DESCRIPTION,
    ),
)

LEGEND = Table(
    "legend",
    "A class of landuse.tif",
    (
        Column("value", INTEGER, "The pixel value, from 1. 0 is no data."),
        Column("label", TEXT, "The class."),
        Column("colour", TEXT, "Its colour, as #rrggbb."),
        Column("pixels", INTEGER, "The number of pixels with this class."),
    ),
)

TRIALS = Table(
    "trials",
    "A set of hyperparameters that was cross-validated",
    (
        Column("recipe", TEXT, "The hyperparameters, as text."),
        Column("accuracy", FLOAT, "The share of held-out labels predicted correctly."),
        Column("macro_f1", FLOAT, "The mean F1 of the classes with ten samples or more, in three blocks or more."),
        Column("is_chosen", BOOLEAN, "Whether it was selected for the result."),
    ),
    is_optional=True,
)

ACCURACY = Table(
    "accuracy",
    "A class, evaluated on labels that were not used for training",
    (
        Column("label", TEXT, "The class."),
        Column("support", INTEGER, "The pixels or parcels that have this label."),
        Column("recall", FLOAT, "Producer's accuracy: the share of samples with this label that are predicted as it."),
        Column("precision", FLOAT, "User's accuracy: the share of samples predicted as this label that have it."),
        Column("f1", FLOAT, "The harmonic mean of `recall` and `precision`."),
    ),
    is_optional=True,
)

CONFUSION = Table(
    "confusion",
    "A cell of the confusion matrix that is not 0",
    (
        Column("label", TEXT, "The recorded class."),
        Column("predicted", TEXT, "The predicted class."),
        Column("count", FLOAT, "Pixels or parcels. An estimate where a sample was cross-validated or stratified."),
    ),
    is_optional=True,
)

PREDICTIONS = Table(
    "predictions",
    "A parcel, in input order",
    (
        _ROW,
        _KEY,
        _RECORDED,
        Column("predicted", TEXT, "The label of the matching rule. Null for an outlier from the training data."),
        Column(
            "confidence",
            FLOAT,
            "The probability of a correct prediction: its share in similar parcels, calibrated on held-out labels.",
        ),
        Column("rule", INTEGER, "The index of the matching rule."),
        _CLUSTER,
        Column("filled", TEXT, "The recorded label, or the predicted one where that is blank."),
        _GEOMETRY,
    ),
)

SUSPECTS = Table(
    "suspects",
    "A parcel whose recorded label differs from the prediction of a classifier trained without it or its neighbours",
    (
        Column("rank", INTEGER, "The rank by descending `doubt`, from 1."),
        _ROW,
        _KEY,
        _RECORDED,
        Column("predicted", TEXT, "The out-of-fold prediction."),
        Column(
            "doubt",
            FLOAT,
            "The probability of the predicted label minus that of the recorded one, among similar parcels.",
        ),
        _GEOMETRY,
    ),
    is_optional=True,
)

ASSIGNMENTS = Table(
    "assignments",
    "A parcel, as the SOM stage passes it to the rules stage. Each region adds a column of codes, `region_<index>`",
    (
        _ROW,
        _KEY,
        replace(_RECORDED, name="label", type=pa.int16(), description="The index of its class. −1 if blank."),
        replace(_CLUSTER, name="unit", type=pa.int16(), description="The best-matching unit of the SOM, from 0."),
        Column("fold", pa.int16(), "The fold that held it out, from 0. −1 if none did."),
        Column("fold_unit", pa.int16(), "The best-matching unit of that fold's SOM."),
        Column(
            "is_unlike", BOOLEAN, "Whether it is an outlier from a saved model's training data, and has no prediction."
        ),
        _GEOMETRY,
    ),
)

MIN_KAPPA = 0.2


SOM_SUITE = Suite(
    "som",
    (ASSIGNMENTS,),
    (
        Check(
            name="som_unassigned",
            description="the number of parcels without a cluster",
            metric="select any_value(som_stage.parcels) - count(unit) from assignments, som_stage",
            minimum=0,
            maximum=0,
            severity="fault",
            remediation=RETRY_REMEDIATION,
        ),
        Check(
            name="som_largest_cluster",
            description="the share of parcels in the largest cluster",
            metric="select max(size) / sum(size) from (select count(*) as size from assignments group by unit)",
            maximum=0.9,
            is_share=True,
            severity="warning",
            remediation="The features barely separate the parcels. Check for blank or constant feature columns.",
        ),
        Check(
            name="som_blank_features",
            description="the largest share of parcels with a blank value in any one feature",
            metric="select blank_share, blank_column from som_stage",
            maximum=0.5,
            is_share=True,
            severity="warning",
            remediation="Ask for a complete delivery, or name other features under [classify].",
        ),
    ),
)

RULES_SUITE = Suite(
    "rules",
    (RULES, CLUSTERS, PREDICTIONS, SUSPECTS, ACCURACY, CONFUSION, TRIALS),
    (
        Check(
            name="rules_count",
            description="the number of rules",
            zero_message="No rule was learnt.",
            metric="select count(*) from rules",
            minimum=1,
            maximum=300,
            severity="fault",
            remediation=RETRY_REMEDIATION,
        ),
        Check(
            name="rules_unexplained",
            description="the number of predictions that are not their rule's label",
            metric="select count(*) from predictions p anti join rules r on p.rule = r.rule and p.predicted = r.label",
            maximum=0,
            severity="fault",
            remediation=RETRY_REMEDIATION,
        ),
        Check(
            name="rules_kappa",
            description="the rules' out-of-fold kappa",
            metric="select summary.accuracy.kappa from summary",
            minimum=MIN_KAPPA,
            severity="warning",
            remediation="The features predict land use poorly. Do not rely on the filled-in records or the suspects.",
        ),
    ),
)
