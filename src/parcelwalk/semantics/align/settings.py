"""The options of `align`, and the `[align]` table of a province's config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from parcelwalk.core.option_fields import declare_option
from parcelwalk.core.options import Source
from parcelwalk.errors import InputError

Resource = Literal["model", "wordnet"]
RESOURCES: tuple[Resource, ...] = get_args(Resource)


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    """The options of the `align` command, which are also the keyword arguments of `api.align`."""

    target_leaves: bool = declare_option("", "Allow only targets without children.", default=False)
    overlap: str | Path | None = declare_option("DIR", "A result of match: the area that the classes share.")
    ranking: Source | None = declare_option("FILE", "A review.csv with its ranks filled in.")
    overrides: Source | None = declare_option("FILE", "Pairs to pin or forbid: source,target,action.")
    model: str | Path | None = declare_option(
        "DIR", "An ONNX sentence model. By default, the one that download installs."
    )
    wordnet: str | Path | None = declare_option("DIR", "A copy of WordNet 3. By default, the installed one.")
    without: tuple[Resource, ...] = declare_option("NAME", "Run without this resource. Repeatable.", default=())
    blocking: Literal["auto", "fuzzy", "none"] = declare_option(
        "NAME",
        "Compare classes only within matched fuzzy clusters. auto: if that saves work and loses few matches.",
        default="auto",
    )

    def __post_init__(self) -> None:
        for name, path in (("model", self.model), ("wordnet", self.wordnet)):
            if path is not None and name in self.without:
                raise InputError(f"--{name} {str(path)!r} has no effect with --without {name}. Remove one of them.")


@dataclass(frozen=True, kw_only=True)
class AlignSettings:
    """How a refresh aligns the two legends. The defaults need no download."""

    enabled: bool = True
    embeddings: bool = False
    """Use the sentence model, which `parcelwalk download` installs."""
    model: Path | None = None
    """A directory with another ONNX sentence model. It implies `embeddings`."""
    wordnet: bool = False
    """Use the installed WordNet."""
    rare_parcels: int = 30
    """A class with fewer parcels than this is too rare to be mapped from area overlap."""
