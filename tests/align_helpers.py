"""Small legends and helper functions for the tests of `align`."""

from functools import cache

from resources import skip_or_fail

from parcelwalk.errors import MissingResourceError
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.pipeline import Constraints, align_legends
from parcelwalk.semantics.language import embeddings
from parcelwalk.semantics.legends.model import Concept, Legend

WITHOUT_RESOURCES = {"without": ("model", "wordnet")}

HABITATS_CSV = """code,label,parent,definition
F,Forests,,Land covered by trees
F1,Beech forest,F,Tall broadleaved trees
F2,Pine forest,F,Tall coniferous trees
W,Waters,,
W1,Mountain lake,W,Standing fresh water
W2,Lowland river,W,Running fresh water
G,Grassland,,Land covered by grasses
"""
COVER_CSV = """code,label,parent,definition
01,Forest,,Trees over five metres
02,Water bodies,,"Lakes, rivers and other water"
03,Grasslands,,Grasses and herbs
04,Urban fabric,,Buildings and streets
"""


def require_model():
    try:
        return _load_cached_encoder()
    except MissingResourceError:
        return skip_or_fail("The sentence model is not installed: run parcelwalk download")


_load_cached_encoder = cache(embeddings.load_encoder)


def write_text(path, text, encoding="utf-8"):
    path.write_text(text, encoding)
    return path


def make_legend(*labels):
    """Return a legend with one class per label, which is also its code. `"child<parent"` sets a parent."""
    parts = (label.split("<") for label in labels)
    return Legend.from_concepts("test", [Concept(code=code, parents=parents) for code, *parents in parts])


def run_alignment(source, target, constraints=None, **resources):
    return align_legends(Evidence(source=source, target=target, **resources), constraints or Constraints())


def get_relations(alignment):
    source, target = alignment.legends
    pairs = alignment.pairs.take(alignment.accepted_rows).to_tuples()
    return {
        (source.codes[i], target.codes[j]): relation
        for (i, j), relation in zip(pairs, alignment.relations, strict=True)
    }


def get_rows(table, *columns):
    return list(zip(*(table[name] for name in columns), strict=True))
