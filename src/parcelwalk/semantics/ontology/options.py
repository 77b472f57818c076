"""The options of `ontology build`, each with the input kinds that it applies to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from parcelwalk.core.option_fields import declare_option
from parcelwalk.core.options import Source

_TEXT, _TABLE, _MATCH = ("text",), ("table",), ("match",)


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The options of `ontology build`, which are also the keyword arguments of `ontology_build`."""

    entities: tuple[str | Path, ...] = declare_option(
        "FILE|LIST", "Text: your own entities, in a file or with commas between. Repeatable.", default=(), inputs=_TEXT
    )
    actions: tuple[str | Path, ...] = declare_option(
        "FILE|LIST", "Text: your own actions, likewise. Repeatable.", default=(), inputs=_TEXT
    )
    entity_count: Annotated[int, Field(ge=1)] = declare_option(
        "N", "Text: how many frequent entities to take.", default=50, inputs=_TEXT
    )
    action_count: Annotated[int, Field(ge=1)] = declare_option(
        "N", "Text: how many frequent actions to take.", default=50, inputs=_TEXT
    )
    wordnet: str | Path | None = declare_option(
        "DIR", "Text: a copy of WordNet 3. By default, the installed one.", inputs=_TEXT
    )
    tagger: str | Path = declare_option("DIR|NAME", "Text: the spaCy model.", default="en_core_web_sm", inputs=_TEXT)
    rows: Literal["entities", "actions"] | None = declare_option(
        "NAME", "Matrix: what its rows are. Detected by default.", inputs=_TABLE
    )
    conditional: Annotated[float, Field(ge=0, le=1)] = declare_option(
        "F", "Table: the probability of a conditional use.", default=0.5, inputs=_TABLE
    )
    mark: tuple[str, ...] = declare_option(
        "MARK=F", "Table: a mark's probability. Repeatable.", default=(), inputs=_TABLE
    )
    layer: str | None = declare_option("NAME", "Table: the sheet, where there are several.", inputs=_TABLE)
    encoding: str | None = declare_option("NAME", "The text encoding. Detected by default.", inputs=_TEXT + _TABLE)
    source_legend: Source | None = declare_option(
        "FILE", "Match: the source's legend, if the result has none.", inputs=_MATCH
    )
    target_legend: Source | None = declare_option("FILE", "Match: the target's legend, likewise.", inputs=_MATCH)
