"""The tables that a refresh adds to those of `match`, which track mismatches across releases."""

from dataclasses import replace

from parcelwalk.schemas.inspections import LAST_OUTCOME, OUTCOMES
from parcelwalk.schemas.match import SOURCE, TARGET
from parcelwalk.schemas.model import BOOLEAN, INTERNAL_ERROR_REMEDIATION, TEXT, Check, Column, Suite, Table

KEY = Column("key", TEXT, "The parcel id.")
LISTED_ON = Column(
    "listed_on", TEXT, "The date (UTC) on which the parcel was first listed, even if it left and returned."
)

RECORDS = Table(
    "records", "A parcel and its pair of classes, which the next release compares with", (KEY, SOURCE, TARGET), True
)

MISMATCH_STATUS = Table(
    "mismatches",
    "A mismatch. A refresh adds these columns to those of `match` when parcels have ids",
    (
        Column("status", TEXT, "`continuing` if the previous release listed the parcel too, or else `new`."),
        Column(
            "cause",
            TEXT,
            "What changed since then: the parcel's `record`; the `parcel` appeared, or its blank was filled; or a "
            "`pin`, `inspection`, `setting`, `upgrade` or `score`, as in `resolved`. Null if nothing did, and in a "
            "first release.",
        ),
        LISTED_ON,
        Column("previous_source", TEXT, "The source class in the previous release, if the record changed."),
        Column("previous_target", TEXT, "The target class in the previous release, if the record changed."),
        Column(
            "is_inspected",
            BOOLEAN,
            "Whether it needs no further visit: with these classes it was dismissed, or the `inspected` file names it "
            "without a known outcome.",
        ),
        replace(LAST_OUTCOME, description="Its outcome with these classes when the release was built, if it has one."),
    ),
    True,
)

WITHDRAWAL_CAUSES = {
    "blank": "a class is now blank",
    "parcel": "the parcel is missing from a delivery",
    "pin": "an override of the pair changed",
    "inspection": "a confirmation was retracted",
    "setting": "a setting or the rule file changed",
    "upgrade": "parcelwalk was upgraded",
    "score": "the score is now too low",
}
"""Why a parcel can leave the worklist although its records were not corrected."""

RESOLVED = Table(
    "resolved",
    "A mismatch of the previous release whose parcel is no longer listed",
    (
        KEY,
        Column("status", TEXT, "`resolved` if its records changed and now agree, or else `withdrawn`."),
        Column(
            "cause",
            TEXT,
            "`record` if it is resolved. Otherwise "
            + "; ".join(f"`{cause}`: {description}" for cause, description in WITHDRAWAL_CAUSES.items())
            + ".",
        ),
        LISTED_ON,
        Column("previous_source", TEXT, "The source class with which it was listed."),
        Column("previous_target", TEXT, "The target class with which it was listed."),
        replace(SOURCE, description="Its source class in this release. Null if the cause is `blank` or `parcel`."),
        replace(TARGET, description="Its target class in this release. Null if the cause is `blank` or `parcel`."),
    ),
    True,
)

LISTING_DATES = Table("listing_dates", "A parcel that this release or an earlier one listed", (KEY, LISTED_ON), True)

INSPECTED = Table(
    "inspected",
    "A visited parcel of the `inspected` file, and the pair that it had when inspected",
    (KEY, SOURCE, TARGET, Column("outcome", TEXT, "Its outcome, if the file has that column.")),
    True,
)

RELEASE_OUTCOMES = Table(
    "outcomes",
    "An inspected parcel and pair, from the ledger or else the `inspected` file, when the release was built",
    (KEY, SOURCE, TARGET, Column("outcome", TEXT, "`confirmed`, `dismissed` or `revisit`. Null if it is unknown.")),
    True,
)

WITHDRAWAL_CHECKS = (
    Check(
        name="mismatches_lost",
        description="the share of the previous worklist whose parcels are now blank or missing",
        metric="""select count(*) / (select nullif(count(distinct key), 0) from previous_mismatches),
            array_to_string(list(key order by key)[:5], ', ') from resolved where cause in ('blank', 'parcel')""",
        maximum=0.1,
        required_views=("resolved", "previous_records"),
        severity="warning",
        is_share=True,
        remediation="They are withdrawn, not resolved. Ask why the delivery omits them.",
    ),
    Check(
        name="mismatches_rescored",
        description="the share of the previous worklist that was withdrawn for a lower score",
        metric="""select count(*) / (select nullif(count(distinct key), 0) from previous_mismatches)
            from resolved where cause = 'score'""",
        maximum=0.2,
        required_views=("resolved", "previous_records"),
        severity="warning",
        is_share=True,
        remediation="Their pairs became more common, or visits dismissed them. Forbid a pair to keep it listed.",
    ),
)
"""Drift checks that need the history, and so run after it."""

MISMATCH_HISTORY_SUITE = Suite(
    "remember",
    (RECORDS, RESOLVED, LISTING_DATES, INSPECTED, RELEASE_OUTCOMES),
    (
        *WITHDRAWAL_CHECKS,
        Check(
            name="mismatches_accounted",
            description="the number of parcels on the previous worklist that are not continuing, resolved or withdrawn",
            metric="""select abs((select count(distinct key) from previous_mismatches)
                - (select count(distinct key) from mismatches where status = 'continuing')
                - (select count(distinct key) from resolved))
                where exists (from previous_records)""",
            maximum=0,
            required_views=("resolved", "previous_records"),
            severity="fault",
            remediation=INTERNAL_ERROR_REMEDIATION,
        ),
        Check(
            name="inspected_unknown_classes",
            description="the number of inspected parcels with a class that this province lacks",
            metric="""select count(*), array_to_string(list(key order by key)[:5], ', ') from inspected
                where source not in (select source from crosstab) or target not in (select target from crosstab)""",
            maximum=0,
            required_views=("inspected",),
            severity="warning",
            remediation="They stay on the worklist. Write their classes as the worklist does, leading zeros included.",
        ),
        Check(
            name="inspected_unknown_outcomes",
            description="the number of inspected parcels with an unknown outcome",
            metric=f"""select count(*), array_to_string(list(distinct outcome order by outcome)[:5], ', ')
                from inspected where outcome not in {OUTCOMES}""",
            maximum=0,
            required_views=("inspected",),
            severity="warning",
            remediation="They are left off the worklist. Write confirmed, dismissed or revisit, or leave it blank.",
        ),
    ),
)
