"""Split plain text or Markdown into passages for the tagger: unwrap lines, strip markup, and complete list items."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

_MAX_PASSAGE_LENGTH = 5_000
_MAX_LEAD_IN_LENGTH = 400

_BULLET = re.compile(r"(?:[-*+–—]\s|[•·▪■□●○◦►▶➢✓✔\uf000-\uf8ff]|\(\w{1,4}\)\s|(?:[a-z]|[ivx]+|\d{1,2})[.)]\s)\s*")
_SECTION_NUMBER = re.compile(r"(?:§\s*)?\d[\d.]*\s+(?=[A-Z])")
_LAYOUT_ARTIFACT = re.compile(r"^(?:page )?\d+$|(?:\. ?){5}|^[\W_]+$", re.IGNORECASE)
"""Matches page numbers, table-of-contents entries and separator lines."""
_LIST_LABEL = re.compile(r"\b(following|allowed|banned|forbidden|permitted|prohibited|prohibitions)\b", re.IGNORECASE)
"""Matches a lead-in that is a caption for its list, and not the start of a sentence that the items complete."""

_SENTENCE_END = re.compile(r"[.!?][\"”’)]*(?:\s+|$)")


class Block(NamedTuple):
    """A block-level element of a document. `level` is a heading's level or a list item's depth, starting at 1."""

    kind: Literal["heading", "paragraph", "item", "table row"]
    text: str
    level: int = 0


@dataclass(frozen=True)
class Passage:
    """A paragraph, or a list item prefixed with the lead-in of its list."""

    text: str
    lead_in_length: int
    """The number of characters at the start of `text` that are the lead-in."""
    headings: tuple[str, ...]
    """The enclosing headings, innermost first."""


def parse_markdown_blocks(text: str) -> Iterator[Block]:
    """Yield the blocks of the Markdown document `text`, without images, code and link URLs."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").enable("table").disable("code").parse(text)
    depth = 0
    for index, token in enumerate(tokens):
        if token.type.endswith(("_list_open", "_list_close")):
            depth += token.nesting
        elif token.type == "tr_open":
            yield Block("table row", "")
        elif token.type == "html_block":
            yield Block("paragraph", re.sub(r"<[^<>]*>", " ", token.content))
        elif token.type == "inline":
            children = token.children or []
            inline_text = "".join(
                " " if "break" in child.type else child.content * (child.type == "text") for child in children
            )
            opening_token = tokens[index - 1]
            if opening_token.type == "heading_open":
                yield Block("heading", inline_text, int(opening_token.tag[1]))
            elif opening_token.type == "paragraph_open" and (depth or (bullet := _BULLET.match(inline_text))):
                yield Block("item", inline_text if depth or not bullet else inline_text[bullet.end() :], max(depth, 1))
            elif opening_token.type == "paragraph_open":
                yield Block("paragraph", inline_text)


def _is_heading(line: str) -> bool:
    words = re.findall(r"[^\W\d_]{4,}", line)
    is_capitalised = line.isupper() or (bool(words) and all(word[0].isupper() for word in words))
    return is_capitalised and len(line) < 70 and line[-1] not in ".,;:" and not re.search(r"(?i)\b(must|shall)\b", line)


def parse_plain_text_blocks(text: str) -> Iterator[Block]:
    """Yield the blocks of `text`, which may be hard-wrapped, or extracted from a PDF with page numbers and contents."""
    kind: Literal["paragraph", "item"] = "paragraph"
    lines: list[str] = []
    level, bullet_styles = 0, list[str]()
    for line in [*map(str.strip, text.splitlines()), ""]:
        if _LAYOUT_ARTIFACT.search(line):
            continue
        has_ended = not lines or lines[-1][-1] in ".:;!?" or (kind == "item" and len(lines[-1]) < 50)
        bullet = _BULLET.match(line) or (_SECTION_NUMBER.match(line) if has_ended else None)
        body = line[bullet.end() :] if bullet else line
        is_list_item = bool(bullet and lines and (kind == "item" or lines[-1][-1] != "."))
        is_heading = bool(body) and _is_heading(body) and (body.isupper() or (has_ended and not is_list_item))
        if lines and (not line or bullet or is_heading or (kind == "item" and has_ended and line[0].isupper())):
            yield Block(kind, re.sub(r"(?<=[a-z])-\n(?=[a-z])", "", "\n".join(lines)), level)
            lines = []
        if is_heading:
            yield Block("heading", body, 1 if body.isupper() else 2)
        elif body:
            if not lines:  # a new bullet style starts a nested list
                bullet_style = re.sub(r"\d+", "1", re.sub(r"[a-z]+", "a", bullet[0].strip())) if bullet else ""
                bullet_styles = (
                    [
                        *bullet_styles[: bullet_styles.index(bullet_style) if bullet_style in bullet_styles else None],
                        bullet_style,
                    ]
                    if bullet
                    else []
                )
                kind, level = "item" if bullet else "paragraph", len(bullet_styles)
            lines.append(body)


def _extract_lead_in(text: str) -> str:
    """Return the unterminated sentence at the end of `text`, or "" if there is none."""
    last_sentence = _SENTENCE_END.split(text)[-1].rstrip(":—–- ")
    is_label = _LIST_LABEL.search(last_sentence) and not re.search(
        r"\b(at|for|from|in|of|on|to|within)$", last_sentence
    )
    return f"{last_sentence}{':' if is_label else ''} " if 0 < len(last_sentence) <= _MAX_LEAD_IN_LENGTH else ""


def iter_passages(blocks: Iterable[Block]) -> Iterator[Passage]:
    """Yield the passages of `blocks`, with each list item prefixed by its lead-in.

    For example, `You must not` is prefixed to the item `park on the pavement`.
    """
    headings: dict[int, str] = {}
    lead_ins: dict[int, str] = {}
    for kind, raw_text, level in blocks:
        text = " ".join(raw_text.split())
        if kind == "heading":
            headings = {
                heading_level: outer_text for heading_level, outer_text in headings.items() if heading_level < level
            } | {level: text[:200]}
            lead_ins = {0: _extract_lead_in(text)} if _LIST_LABEL.search(text) else {}
        elif text:
            lead_ins = {depth: outer_text for depth, outer_text in lead_ins.items() if depth < level}
            lead_in = lead_ins[max(lead_ins)] if lead_ins else ""
            if lead_in and ":" not in lead_in[-2:] and text[1:2].islower():
                text = text[0].lower() + text[1:]
            text = lead_in + (re.sub(r"[;,]( and| or)?$", ".", text) if kind == "item" else text)
            lead_ins[level] = _extract_lead_in(text)
            start = 0
            while start < len(text):
                end = start + _MAX_PASSAGE_LENGTH
                if end < len(text):
                    end = text.rfind(". ", start, end) + 2 if ". " in text[start:end] else end
                yield Passage(text[start:end], 0 if start else len(lead_in), tuple(reversed(headings.values())))
                start = end
