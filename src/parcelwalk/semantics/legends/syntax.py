"""Parse an RDF file into triples. The syntax is detected from the content, because six syntaxes use `.owl`."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from parcelwalk.errors import InputError

SUFFIXES = (".owl", ".rdf", ".rdfs", ".ttl", ".nt", ".n3", ".skos", ".xml", ".owx", ".ofn", ".omn", ".obo", ".jsonld")
MAX_BYTES = 1 << 30
BASE_IRI = "http://localhost/"
"""Relative IRIs resolve against this plus the file name, so that results do not depend on the directory."""

type TaggedLiteral = tuple[str, str]
"""A literal and its language tag."""

_UNSUPPORTED_SYNTAX_PATTERNS = {
    "OWL/XML": r"<(owl:)?Ontology\b[^>]*\bxmlns",
    "OWL functional syntax": r"(?m)^\s*(Prefix|Ontology)\s*\(",
    "Manchester syntax": r"(?m)^\s*(Prefix|Ontology|Class):\s",
    "OBO": r"(?m)^(format-version:|\[Term\])",
    "JSON-LD": r"\A\s*(\{|\[\s*\{)",
    "HTML": r"(?i)\A\s*<(!doctype html|html)",
}


def _read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name}: the file exceeds the limit of {MAX_BYTES >> 30} GB. Use a subset of it.")
    content = path.read_bytes()
    declaration = re.match(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", content)
    encoding = declaration[1].decode() if declaration else "utf-8-sig"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        return re.sub(r"\A\s*<\?xml[^>]*>", "", content.decode(encoding))
    except UnicodeDecodeError, LookupError:
        raise InputError(f"{path.name}: invalid {encoding.removesuffix('-sig')} text. Save it as UTF-8.") from None


def _reject_entity_expansion(file_name: str, text: str) -> None:
    """Raise `InputError` if an XML entity expands to over 1,000 characters. Nested entities can exhaust memory."""
    sizes: dict[str, int] = {}
    for entity, value in re.findall(r"""<!ENTITY\s+%?\s*(\S+)\s+("[^"]*"|'[^']*')""", text):
        sizes[entity] = len(value) + sum(sizes.get(reference, 0) for reference in re.findall(r"&([^;&\s]+);", value))
        if sizes[entity] > 1000:
            raise InputError(
                f"{file_name}: the XML entity {entity} expands to over 1,000 characters. Save it as Turtle."
            )


def iter_triples(path: Path) -> Iterator[tuple[str, str, str | TaggedLiteral]]:
    """Yield each (subject, predicate, object) in `path`. A blank node is `_:` and its id; a literal is a
    `TaggedLiteral`.
    """
    from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, parse

    text = _read_text(path)
    head = text[:65536]
    if not re.search(r"<(\w+:)?RDF\b|(?i:@prefix)", head):
        for syntax, pattern in _UNSUPPORTED_SYNTAX_PATTERNS.items():
            if re.search(pattern, head):
                raise InputError(
                    f"{path.name}: the syntax is {syntax}, which is not supported. "
                    "Save it as RDF/XML or Turtle, for example with Protégé."
                )
    is_xml = re.match(r"\s*<([!?]|[\w.-]+(:[\w.-]+)?\s)", head)
    if is_xml:
        _reject_entity_expansion(path.name, text)
    rdf_format = RdfFormat.RDF_XML if is_xml else RdfFormat.TURTLE
    base_iri = BASE_IRI + re.sub(r"[^\w.-]", "_", path.name)
    try:
        for quad in parse(text, rdf_format, base_iri=base_iri, lenient=True):
            subject, value = quad.subject, quad.object
            node = subject.value if isinstance(subject, NamedNode) else str(subject)
            if isinstance(value, Literal):
                yield node, quad.predicate.value, (value.value, value.language or "")
            elif isinstance(value, NamedNode | BlankNode):
                yield node, quad.predicate.value, value.value if isinstance(value, NamedNode) else str(value)
    except SyntaxError as error:
        raise InputError(
            f"{path.name}: the file is not valid {rdf_format.name}: {error.msg}. Correct it, or export it again."
        ) from None
    if is_xml and (root := re.search(r"<((?:\w+:)?RDF)\b", head)) and f"</{root[1]}" not in text:
        raise InputError(f"{path.name}: the file is truncated before </{root[1]}>. Download or export it again.")
