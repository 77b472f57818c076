"""The tables and checks of an `align` result."""

from dataclasses import replace

from parcelwalk.schemas.match import RELATION, SOURCE, SOURCE_LABEL, TARGET, TARGET_LABEL
from parcelwalk.schemas.model import BOOLEAN, FLOAT, INTEGER, RETRY_REMEDIATION, TEXT, Check, Column, Suite, Table

MEASURES = (
    Column("hamming", FLOAT, "The share of positions at which the labels have the same character."),
    Column("edit", FLOAT, "Maedche and Staab's similarity of the labels, from their edit distance."),
    Column("jaro", FLOAT, "Jaro's similarity of the labels."),
    Column("tokens", FLOAT, "The token overlap of the labels or synonyms, with rare tokens weighted most."),
    Column("ngrams", FLOAT, "The character n-gram overlap of the names and definitions."),
    Column("wu_palmer", FLOAT, "The Wu-Palmer similarity of the labels' head nouns in WordNet.", True),
    Column("synsets", FLOAT, "The overlap of the labels' WordNet senses.", True),
    Column("embedding", FLOAT, "The sentence-embedding similarity of the labels and definitions.", True),
    Column("structure", FLOAT, "The degree to which the two classes' neighbours correspond. 0.5: no evidence."),
    Column("family", FLOAT, "The similarity of the source's parents and siblings to the target and its relatives."),
    Column("distinctness", FLOAT, "Low for a target that resembles many sources."),
    Column("ground", FLOAT, "The share of the source's land that is in the target; reduced for a rare source.", True),
    Column(
        "mutual_ground", FLOAT, "The degree to which the two classes cover the same land. 0.5: too few parcels.", True
    ),
    Column("affordance", FLOAT, "The similarity of the actions that two built ontologies' entities allow.", True),
    Column("precedent", FLOAT, "How the expert ranked this target for similar sources. 0.5: no precedent.", True),
)
"""The similarity measures, each from 0 to 1."""

SCORE = Column(
    "score", FLOAT, "The subsumption utility, or the equivalence utility if that reaches its threshold. 1: pinned."
)
_PAIR_COLUMNS = (SOURCE, SOURCE_LABEL, TARGET, TARGET_LABEL)
_SIDE = Column("side", TEXT, "`source` or `target`.")

CANDIDATES = Table(
    "candidates",
    "One of a source class's ten best targets",
    (
        SOURCE,
        TARGET,
        Column("rank", INTEGER, "Its rank among the source's targets, from 1."),
        SCORE,
        SOURCE_LABEL,
        TARGET_LABEL,
        Column("equivalence", FLOAT, "The utility of the hypothesis that the classes are equivalent."),
        Column("subsumption", FLOAT, "The utility of the hypothesis that the target subsumes the source."),
        *MEASURES,
    ),
)

CROSSWALK = Table(
    "crosswalk",
    "An accepted pair",
    (
        SOURCE,
        TARGET,
        RELATION,
        SCORE,
        SOURCE_LABEL,
        TARGET_LABEL,
        Column("margin", FLOAT, "Its score minus that of the source's best rejected target. Review a small margin."),
        Column("is_pinned", BOOLEAN, "Whether the overrides pin this pair."),
        Column("reason", TEXT, "The measures that decided it."),
    ),
)

CLASSES = Table(
    "classes",
    "A class of either legend",
    (
        _SIDE,
        Column("code", TEXT, "The class's code; in RDF, its IRI."),
        Column("label", TEXT, "Its label, or else its code."),
        Column("partners", INTEGER, "The number of its pairs in the crosswalk."),
    ),
)

REVIEW = Table(
    "review",
    "A mapping for an expert to rank (CSV only)",
    (
        *_PAIR_COLUMNS,
        Column("equivalence_rank", FLOAT, "To fill in: 1 for the mapping whose classes are most nearly the same."),
        Column("subsumption_rank", FLOAT, "To fill in: 1 for the mapping whose source belongs best in its target."),
        Column("source_definition", TEXT, "The source class's definition."),
        Column("target_definition", TEXT, "The target class's definition."),
    ),
)

RANKED = Table(
    "ranked",
    "A mapping that the expert ranked, for one question",
    (
        Column("question", TEXT, "`equivalence` or `subsumption`."),
        *_PAIR_COLUMNS,
        Column("rank", FLOAT, "The expert's rank."),
        Column("utility", FLOAT, "Its utility under the model that was fitted to the ranking."),
        Column("error", FLOAT, "The additional utility needed to satisfy the ranking. Above 0: reconsider its rank."),
    ),
    is_optional=True,
)

PROPOSALS = Table(
    "proposals",
    "A proposed mapping for a class with too few parcels to map by overlap",
    (
        replace(_SIDE, description="The rare class's side: `source` or `target`."),
        *_PAIR_COLUMNS,
        Column("parcels", FLOAT, "The rare class's parcel count."),
        SCORE,
    ),
    is_optional=True,
)

CONFLICTS = Table(
    "conflicts",
    "A pair whose names agree but whose parcels do not",
    (
        *_PAIR_COLUMNS,
        Column("source_share", FLOAT, "The pair's share of the source class's land, 0 to 1."),
        Column("target_share", FLOAT, "The pair's share of the target class's land, 0 to 1."),
        Column("usual_target", TEXT, "The label of the target that covers most of the source's land."),
    ),
    is_optional=True,
)

PROPERTIES = Table(
    "properties",
    "A pair of equivalent properties, if both legends are OWL and declare properties",
    (
        Column("source", TEXT, "The source property's IRI."),
        Column("target", TEXT, "The target property's IRI."),
        Column("relation", TEXT, "`equivalent`."),
        Column("score", FLOAT, "0.6 of the names' token overlap, and 0.2 each of `domain` and `range`."),
        Column("source_label", TEXT, "The source property's label, or else its local name."),
        Column("target_label", TEXT, "The target property's label, or else its local name."),
        Column("kind", TEXT, "`object` or `data`."),
        Column(
            "domain", FLOAT, "1: the domains are equivalent. 0.75: the crosswalk links them. 0.5: one is not declared."
        ),
        Column("range", FLOAT, "The same scale as `domain`, for the ranges."),
    ),
    is_optional=True,
)


SUITE = Suite(
    "align",
    (CANDIDATES, CROSSWALK, CLASSES, RANKED, PROPOSALS, CONFLICTS, PROPERTIES),
    (
        Check(
            name="candidates_ranked",
            description="the number of candidates with a repeated rank or a score outside 0 to 1",
            metric="""select count(*) - count(distinct (source, rank)) filter (score between 0 and 1)
                      from candidates""",
            maximum=0,
            severity="fault",
            remediation=RETRY_REMEDIATION,
        ),
        Check(
            name="equivalents_unique",
            description="the number of classes with two equivalents",
            metric="""select 2 * count(*) - count(distinct source) - count(distinct target)
                      from crosswalk where relation = 'equivalent'""",
            maximum=0,
            severity="fault",
            remediation=RETRY_REMEDIATION,
        ),
        Check(
            name="sources_aligned",
            description="the share of source classes with a mapped target",
            metric="select avg((partners > 0)::int) from classes where side = 'source'",
            minimum=0.5,
            severity="warning",
            is_share=True,
            remediation="Check that both legends have labels, in one language and on one subject. Definitions help.",
        ),
        Check(
            name="names_against_ground",
            description="the number of pairs whose names agree but whose parcels do not",
            metric="""select count(*), array_to_string(list(source_label order by source)[:5], ', ')
                      from conflicts""",
            required_views=("conflicts",),
            maximum=0,
            severity="warning",
            remediation="See conflicts.parquet: a code may have changed its meaning, or a legend may be mislabelled.",
        ),
    ),
)
