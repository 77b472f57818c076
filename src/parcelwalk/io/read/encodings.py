"""Detection of text encodings."""

import codecs
from collections.abc import Iterable

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.io.read.base import ReadOptions

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CANDIDATE_ENCODINGS = (
    *("utf-8", "cp949", "cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp874", "koi8_r", "mac_roman"),
    *(f"cp125{digit}" for digit in range(8)),
)
"""Encodings that are common for tables. Unrestricted, chardet misclassifies short samples as rare encodings."""
_SAMPLE_BYTES = 1 << 17
_SAMPLE_WORDS = 1000
_DELIMITERS_TO_SPACES = bytes.maketrans(b'\0,;"-0123456789', b" " * 15)
_ASCII_BYTES = bytes(range(128))


def resolve_encoding(name: str, file_name: str) -> str:
    """Return Python's codec name for the user-supplied `name`. EUC-KR resolves to its superset CP949."""
    try:
        b"a".decode(name, "ignore")
        codec_name = codecs.lookup(name).name
    except LookupError:
        raise InputError(f"{file_name}: {name!r} is not an encoding. Try utf-8, cp949, cp1252 or utf-16.") from None
    return {"euc_kr": "cp949", "utf-8-sig": "utf-8"}.get(codec_name, codec_name)


def detect_unicode_signature(header: bytes) -> str | None:
    """Return the encoding that a byte order mark or UTF-16's zero bytes in `header` identify, or None."""
    for byte_order_mark, name in _BYTE_ORDER_MARKS.items():
        if header.startswith(byte_order_mark):
            return name
    even_zero_count, odd_zero_count = header[0::2].count(0), header[1::2].count(0)
    if (
        max(even_zero_count, odd_zero_count) > len(header) / 16
        and min(even_zero_count, odd_zero_count) < max(even_zero_count, odd_zero_count) / 4
    ):
        return "utf-16-be" if even_zero_count > odd_zero_count else "utf-16-le"
    return None


def sample_words(blocks: Iterable[bytes]) -> bytes:
    """Return a sample of the non-ASCII words in `blocks`, wherever they first occur, and of nearby ASCII words.

    No block may start or end within a multi-byte character.
    """
    words: dict[bytes, None] = {}
    scanned_bytes = 0
    for block in blocks:
        if not block.isascii():
            words |= dict.fromkeys(block.translate(_DELIMITERS_TO_SPACES).split())
            scanned_bytes += len(block)
            if scanned_bytes >= _SAMPLE_BYTES:
                break
    non_ascii_words, ascii_words = [word for word in words if not word.isascii()], list(filter(bytes.isalpha, words))
    return b" ".join(non_ascii_words[:_SAMPLE_WORDS] + ascii_words[: min(8 * len(non_ascii_words), _SAMPLE_WORDS)])


def _is_decodable(sample: bytes, encoding: str) -> bool:
    """Return True if at most 5% of the non-ASCII bytes are invalid, as when a field width truncates characters."""
    invalid_byte_count = len(sample) - len(sample.decode(encoding, "ignore").encode(encoding))
    return invalid_byte_count <= 0.05 * len(sample.translate(None, _ASCII_BYTES))


def rank_encodings(sample: bytes) -> list[str]:
    """Return the possible encodings of `sample`, a result of `sample_words`, by descending probability."""
    import chardet

    results = chardet.detect_all(  # chardet scores byte pairs, so the spaces mark the first and last word boundary
        b" " + sample + b" ", ignore_threshold=True, include_encodings=_CANDIDATE_ENCODINGS, compat_names=False
    )
    return [result["encoding"] for result in results if result["encoding"]] or ["cp1252"]


def _format_preview(sample: bytes, encoding: str) -> str:
    words = [word for word in sample.split() if not word.isascii()]
    return repr(b" ".join(words[:6]).decode(encoding, "replace")[:60])


def _format_fix(options: ReadOptions) -> str:
    return f"set {options.option_prefix}encoding, or save it as UTF-8" if options.option_prefix else "save it as UTF-8"


def detect_encoding(sample: bytes, file_name: str, options: ReadOptions, *, declared: str | None = None) -> str:
    """Return UTF-8, the `declared` encoding or the profile's if `sample` is valid in it; else log and return a guess.

    A declaration of CP1252 or ISO-8859-1 is ignored, because programs write those by default.
    """
    for encoding in ("utf-8", None if declared in ("cp1252", "iso8859-1") else declared, options.legacy_encoding):
        if encoding and _is_decodable(sample, encoding):
            return encoding
    encoding, *alternatives = rank_encodings(sample)
    preview = _format_preview(sample, encoding)
    other_previews = (
        f" (as {name}: {text})" for name in alternatives if (text := _format_preview(sample, name)) != preview
    )
    log.warning(
        f"{file_name}: the text is not UTF-8, and is read as {encoding}: {preview}{next(other_previews, '')}. "
        f"If that is wrong, {_format_fix(options)}."
    )
    return encoding


def build_decode_error(file_name: str, encoding: str, value: bytes, options: ReadOptions) -> InputError:
    """Return the error for a `value` in `file_name` that is not valid in `encoding`."""
    return InputError(
        f"{file_name}: {value.decode(encoding, 'replace')[:60]!r} is not valid {encoding}, so the file is "
        "damaged, mixes encodings or has another encoding. "
        f"To read it, {_format_fix(options)}."
    )
