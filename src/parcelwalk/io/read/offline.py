"""Prevents GDAL from fetching URLs that an input file references."""

import mmap
import re
from pathlib import Path

from parcelwalk.errors import InputError
from parcelwalk.io.read.files import find_sidecar

GDAL_SETTINGS = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://none",  # curl rejects the scheme before it looks up or connects to anything
    "GDAL_HTTPS_PROXY": "offline://none",
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_SKIP_RESOLVE_ELEMS": "ALL",
    "OGR_SQLITE_STATIC_VIRTUAL_OGR": "NO",
}

_VIRTUAL_DATASET_PATTERN = re.compile(
    rb"<OGRVRTDataSource|<OGRWFSDataSource|WFS_Capabilities|gdal_streamed_alg|<VRTDataset|<GDAL_WM|<OGRCSW",
    re.IGNORECASE,
)
"""GDAL identifies these formats by content, regardless of the file name."""
_ESCAPED_LETTER_PATTERN = re.compile(rb"\\u00([4-7][0-9a-fA-F])")
_REMOTE_SCHEMA_PATTERN = re.compile(rb"<(\w+:)?include\s[^>]*(://|/vsi|&#)", re.IGNORECASE)
_LINK_TYPE_PATTERN = re.compile(rb'"(?i:type)"\s*:\s*"(?i:link|url)[^"]*"')
_CRS_MEMBER_PATTERN = re.compile(rb'"(?i:crs)"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*$')


def reject_external_references(path: Path, file_name: str) -> None:
    """Raise `InputError` if the file at `path` is a virtual dataset, or references its CRS or XML schema by URL."""
    if not path.is_file() or not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = content[: 1 << 16]
        if _VIRTUAL_DATASET_PATTERN.search(header):
            raise InputError(
                f"{file_name}: the file only references other files or URLs, which are never followed. "
                "Pass the data itself, or export the layer as a GeoPackage."
            )
        if b"{" in header and b"\0" not in header and _has_linked_crs(content):
            raise InputError(
                f"{file_name}: the CRS is given as a URL, which is never fetched. "
                'Remove the "crs" member, and give the CRS as an option.'
            )
    schema_path = find_sidecar(path, ".xsd")
    if schema_path and _REMOTE_SCHEMA_PATTERN.search(schema_path.read_bytes()):
        raise InputError(f"{schema_path.name}: it includes a schema by URL, which is never fetched. Remove this file.")


def _has_linked_crs(content: mmap.mmap | bytes) -> bool:
    if _ESCAPED_LETTER_PATTERN.search(content):
        content = _ESCAPED_LETTER_PATTERN.sub(lambda letter: bytes.fromhex(letter[1].decode()), content)
    link_offsets = (link.start() for link in _LINK_TYPE_PATTERN.finditer(content))
    return any(_CRS_MEMBER_PATTERN.search(content[max(start - 4096, 0) : start]) for start in link_offsets)
