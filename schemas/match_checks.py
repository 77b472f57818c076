"""The checks at each stage boundary of `match`, and of the refresh that runs the same stages."""

from dataclasses import replace

from parcelwalk.schemas import match
from parcelwalk.schemas.ingest import ROWS
from parcelwalk.schemas.model import INTERNAL_ERROR_REMEDIATION, Check, Suite

_SIDES = ("source", "target")


def _create_ingest_checks(side: str) -> tuple[Check, ...]:
    return (
        Check(
            name=f"{side}_blank_classes",
            description=f"the share of the {side}'s rows with a blank class",
            metric=f"""select coalesce(sum("rows") filter (code is null), 0) / nullif(sum("rows"), 0)
                from census where side = '{side}'""",
            warn_above=0.05,
            maximum=0.5,
            is_share=True,
            remediation=f"Check that --{side}-class names the right column, and ask the supplier about the blanks.",
        ),
        Check(
            name=f"{side}_unknown_classes",
            description=f"the share of the {side}'s rows whose class is not in its legend",
            metric=f"""select coalesce(sum("rows") filter (not is_known), 0) / nullif(sum("rows"), 0),
                    array_to_string(list(code order by "rows" desc, code) filter (not is_known)[:8], ', ')
                from census where side = '{side}' and is_known is not null""",
            warn_above=0,
            maximum=0.01,
            is_share=True,
            remediation=f"They are kept and counted. Add them to a --{side}-legend, or correct them in the delivery.",
        ),
    )


INGEST = Suite(
    "ingest",
    (replace(ROWS, is_optional=True), match.CLASS_COUNTS),
    (*_create_ingest_checks("source"), *_create_ingest_checks("target")),
)


def _create_row_count_checks(side: str) -> tuple[Check, ...]:
    return (
        Check(
            name=f"{side}_rows_accounted",
            description=f"the number of the {side}'s rows that are neither used nor counted as dropped",
            metric=f"select abs(read - used - dropped) from accounts where side = '{side}'",
            maximum=0,
            severity="fault",
            remediation=INTERNAL_ERROR_REMEDIATION,
        ),
        Check(
            name=f"{side}_duplicate_ids",
            description=f"the share of the {side}'s rows that repeat an id and its class",
            metric=f"select repeated_rows / nullif(read, 0) from accounts where side = '{side}'",
            warn_above=0.2,
            maximum=1,
            is_share=True,
            remediation="Each counts once. Check that the key is the parcel id, and that no part was delivered twice.",
        ),
        Check(
            name=f"{side}_conflicting_ids",
            description=f"the share of the {side}'s ids that have several classes",
            metric=f"select conflicting_ids / nullif(size, 0) from accounts where side = '{side}'",
            warn_above=0.01,
            maximum=0.5,
            is_share=True,
            remediation="Their weight is split. Check that the key is the parcel id, and that the file is one edition.",
        ),
        Check(
            name=f"{side}_invalid_geometry",
            description=f"the share of the {side}'s geometries that are invalid",
            metric=f"""select coalesce(repaired / nullif(read, 0), invalid_shapes / nullif(checked_shapes, 0))
                from accounts where side = '{side}'""",
            warn_above=0.01,
            maximum=0.5,
            is_share=True,
            remediation="Their areas come from an automatic repair and may be wrong. Correct them in the input.",
        ),
    )


TABULATE = Suite(
    "tabulate",
    (match.PAIRS, match.CROSSTAB),
    (
        *_create_row_count_checks("source"),
        *_create_row_count_checks("target"),
        Check(
            name="match_rate",
            description="the share of the smaller side's ids (or area) that the other side matches",
            metric="select least(1, max(matched / nullif(size, 0))) from accounts",
            minimum=0.8,
            is_share=True,
            remediation="Check that both deliveries cover the same area and date, and use the same id format.",
        ),
        Check(
            name="total_conserved",
            description="the relative difference between the cross-tabulation's total and the weight that was paired",
            metric="select abs(sum(weight) / (select max(total) from accounts) - 1) from crosstab",
            maximum=1e-6,
            severity="fault",
            remediation=INTERNAL_ERROR_REMEDIATION,
        ),
    ),
)

EMBED = Suite(
    "embed",
    (),
    (
        Check(
            name="finite_coordinates",
            description="the number of classes with a coordinate that is missing or not finite",
            metric="""select count(*) from embedding
                where embedding is null or len(list_filter(embedding, lambda x: x is null or not isfinite(x))) > 0""",
            maximum=0,
            severity="fault",
            remediation=INTERNAL_ERROR_REMEDIATION,
        ),
    ),
)

_CLASS_COUNT_SQL = "(select count(distinct source) + count(distinct target) from crosstab)"

CLUSTER = Suite(
    "cluster",
    (match.HIERARCHY,),
    (
        Check(
            name="complete_tree",
            description="the number of missing or non-finite merges, plus the classes not in the root",
            metric=f"""select abs({_CLASS_COUNT_SQL} - 1 - count(*) filter (isfinite(distance)))
                + abs({_CLASS_COUNT_SQL} - coalesce(max(len(sources) + len(targets)), 0)) from hierarchy""",
            maximum=0,
            severity="fault",
            remediation=INTERNAL_ERROR_REMEDIATION,
        ),
    ),
)

GROUP = Suite(
    "group",
    (match.GROUPS, match.CLASSES, match.CROSSWALK, match.LEGENDS),
    (
        Check(
            name="class_totals_conserved",
            description="the relative difference between a side's class weights and the cross-tabulation's total",
            metric="""select max(abs(weight / (select sum(weight) from crosstab) - 1))
                from (select sum(weight) as weight from classes group by side)""",
            maximum=1e-6,
            severity="fault",
            remediation=INTERNAL_ERROR_REMEDIATION,
        ),
        Check(
            name="learnt_groups",
            description="the number of statistically significant groups",
            zero_message="No group of classes is statistically significant.",
            metric='select (select count(*) from "groups") * evidence.has_groups::integer from summary',
            minimum=1,
            remediation="The legends agree only by chance. Check the class columns, and that ids are the same parcels.",
        ),
    ),
)

RESULT = Suite(
    "result",
    (match.MISMATCH_PAIRS, match.MISMATCHES, match.HOTSPOTS, match.DISTRICTS),
    (
        Check(
            name="summary_total",
            description="the relative difference between the summary's total and the cross-tabulation's",
            metric="select abs(sum(weight) / (select total from summary) - 1) from crosstab",
            maximum=1e-9,
            severity="fault",
            remediation=INTERNAL_ERROR_REMEDIATION,
        ),
        Check(
            name="district_match_rate",
            description="the lowest match rate of a district",
            metric="""select min(match_rate), array_to_string(list(coalesce(district_name, district)
                order by match_rate, district) filter (match_rate < 0.8)[:8], ', ') from districts""",
            minimum=0.8,
            required_views=("districts",),
            severity="warning",
            is_share=True,
            remediation="One delivery lacks the district, or it was split or renumbered between their dates.",
        ),
    ),
)

_ACCEPT_HINT = "If the change is real, accept it with `parcelwalk refresh --province CODE --accept REASON`."

_DRIFT_CHECKS = (
    *(
        Check(
            name=f"{side}_match_rate_fall",
            description=f"the decrease in the {side}'s match rate since the current release",
            metric=f"select old.{side}.match_rate - new.{side}.match_rate from summary new, previous_summary old",
            maximum=0.05,
            is_share=True,
            remediation=f"Check that the other side's delivery is complete and as recent. {_ACCEPT_HINT}",
        )
        for side in _SIDES
    ),
    Check(
        name="total_fall",
        description="the decrease in the total since the current release",
        metric="select 1 - new.total / old.total from summary new join previous_summary old using (unit)",
        maximum=0.2,
        is_share=True,
        remediation=f"Check that no part of a delivery is missing. {_ACCEPT_HINT}",
    ),
    Check(
        name="vanished_districts",
        description="the number of the current release's districts that have no matched parcel now",
        metric="""select count(*), string_agg(coalesce(district_name, district), ', ' order by district)
                from previous_districts
                where matched_ids > 0 and district not in (select district from districts where matched_ids > 0)""",
        maximum=0,
        required_views=("districts", "previous_districts"),
        remediation=f"Check that the district's file is in the delivery. {_ACCEPT_HINT}",
    ),
    Check(
        name="total_rise",
        description="the increase in the total since the current release",
        metric="select new.total / old.total - 1 from summary new join previous_summary old using (unit)",
        maximum=0.2,
        severity="warning",
        is_share=True,
        remediation="Check that the deliveries contain only this province.",
    ),
    Check(
        name="agreement_fall",
        description="the decrease in the share of weight that the crosswalk explains",
        metric="select old.evidence.explained - new.evidence.explained from summary new, previous_summary old",
        maximum=0.05,
        severity="warning",
        is_share=True,
        remediation="Run `parcelwalk compare` on the two releases to see which classes changed.",
    ),
    Check(
        name="changed_partners",
        description="the number of source classes whose mapped targets changed since the current release",
        metric="""select count(*), array_to_string(list(source order by source)[:8], ', ')
                from (select source, list(target order by target) as targets from crosswalk group by all) new
                full join (select source, list(target order by target) as targets from previous_crosswalk group by all)
                    old using (source)
                where new.targets is distinct from old.targets""",
        maximum=0,
        severity="warning",
        remediation="Run `parcelwalk compare` on the two releases, and pin any pair that must not change.",
    ),
)

DRIFT = Suite(
    "drift",
    (),
    tuple(replace(check, required_views=(*check.required_views, "previous_summary")) for check in _DRIFT_CHECKS),
)

SUITES = (INGEST, TABULATE, EMBED, CLUSTER, GROUP, RESULT, DRIFT)
