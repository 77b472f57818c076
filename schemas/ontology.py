"""The tables of an `ontology build` result, and the outputs of `ontology compare` and `ontology similar`."""

from parcelwalk.schemas.model import BOOLEAN, FLOAT, INTEGER, TEXT, TEXT_LIST, Column, Table

FORMAT_VERSION = 1

CONCEPT = Column("concept", TEXT, "Its name: a lower-case lemma, a term from the input table, or a class's code.")
KIND = Column("kind", TEXT, "`entity` or `action`.")
LABEL = Column("label", TEXT, "Its label, or else its name.")
SIMILARITY = Column("similarity", FLOAT, "Jaccard: P(both) / P(either).")
BASIS = Column("basis", TEXT, "`network` for the concepts' own nodes, `actions` for their virtual nodes.")

CONCEPTS = Table(
    "concepts",
    "A Boolean node of the network",
    (
        CONCEPT,
        KIND,
        Column("parent", TEXT, "The broader concept of the same kind. Null for a root."),
        Column("probability", FLOAT, "P(concept | parent); for a root, P(concept)."),
        Column("marginal", FLOAT, "P(concept)."),
        LABEL,
        Column("sense", TEXT, "The WordNet sense chosen for a word of a text."),
        Column("definition", TEXT, "That sense's definition, or the legend's."),
        Column("mentions", INTEGER, "Its number of occurrences in the text. 0 for a hypernym added to connect others."),
    ),
)

LINKS = Table(
    "links",
    "An entity and an action that it allows, or that the input prohibits",
    (
        Column("entity", TEXT, "The entity."),
        Column("action", TEXT, "The action."),
        Column("probability", FLOAT, "P(action | entity), over the entity and all its descendants."),
        Column("stated", FLOAT, "The input's probability for this exact pair. Null if inferred from the hierarchies."),
        Column("supported_by", TEXT_LIST, "The sentences that state that the action occurs at the entity."),
        Column("prohibited_by", TEXT_LIST, "The sentences that prohibit the action at the entity."),
    ),
)

PAIRS = Table(
    "pairs",
    "An ordered pair of entities",
    (
        Column("source", TEXT, "An entity of the first ontology."),
        Column("target", TEXT, "An entity of the second, or of the same."),
        Column("overlap", FLOAT, "P(target | source)."),
        SIMILARITY,
        BASIS,
        Column(
            "is_best",
            BOOLEAN,
            "Whether the target is the most similar entity, excluding groupings and entities with too little evidence.",
        ),
    ),
)

SIMILAR = Table(
    "similar",
    "A concept compared with the query concept; entities first, then by descending similarity",
    (
        CONCEPT,
        KIND,
        LABEL,
        SIMILARITY,
        Column("overlap", FLOAT, "P(concept | query concept)."),
        BASIS,
        Column("is_thin", BOOLEAN, "Whether the text has too little evidence about the entity to compare it."),
    ),
)
