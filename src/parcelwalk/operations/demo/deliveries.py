"""Write synthetic parcels in the formats of V-World: CP949 text, Korean headers, and a shapefile in EPSG:5186."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.geometry.arrays import IntArray
from parcelwalk.korea.codes import load_reference_table
from parcelwalk.operations.demo.parcels import ATTRIBUTE_LABELS, Parcels, load_use_profiles

_PAPER_CATEGORIES = [f"{code:02}" for code in (1, 2, 3, 5, *range(8, 20), 21, 22, 23, 28)]
"""The official codes of the paper's columns, A to T."""

_ENCODING = "cp949"
_GRID_ORIGIN = (185_000, 537_000)
_PARCEL_SIDE_M = 28
_LOTS_PER_TOWN = 2000
"""Main lot numbers per town."""

_BUILDING_USES = {
    "110": ("01000", "단독주택"),
    **dict.fromkeys(("120", "130", "140"), ("02000", "공동주택")),
    "210": ("04000", "제2종근린생활시설"),
    "220": ("14000", "업무시설"),
    "310": ("03000", "제1종근린생활시설"),
    "410": ("17000", "공장"),
}
"""The code and name of the building's main use, by the code of a built land use."""
_FARM_BUILDING = ("21000", "동물및식물관련시설")
_REGISTERED_SHARE = 0.9
_FARM_BUILDING_SHARE = 0.1
"""The share of the buildings on farmland that are farm buildings."""

_ATTRIBUTE_HEADERS = {
    "zoning": ("용도지역코드1", "용도지역명1"),
    "terrain": ("지형높이코드", "지형높이"),
    "shape": ("지형형상코드", "지형형상"),
    "road": ("도로접면코드", "도로접면"),
}


def _take_encoded(texts: Iterable[str], indices: IntArray) -> pa.Array:
    """Return `texts[indices]` as CP949 bytes. Index -1 selects the last text."""
    encoded = [text.encode(_ENCODING) for text in texts]
    return pa.array(encoded, pa.large_binary()).take(indices % len(encoded))


def _encode_integers(numbers: IntArray) -> pa.Array:
    return pa.array(numbers).cast(pa.large_string()).cast(pa.large_binary())


def _join_bytes(*parts: pa.Array | bytes) -> pa.Array:
    """Concatenate `parts` element-wise, using the last part as the separator."""
    values = (pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else part for part in parts)
    return pc.binary_join_element_wise(*values)


def _load_paper_categories() -> list[dict[str, str]]:
    by_code = {row["code"]: row for row in load_reference_table("categories")}
    return [by_code[code] for code in _PAPER_CATEGORIES]


class DeliveryWriter:
    """Assigns PNUs to a province's synthetic parcels, and writes them as input files. Districts are grid blocks."""

    def __init__(self, parcels: Parcels, province: str, districts: Mapping[str, str]) -> None:
        self.parcels = parcels
        row, column = np.divmod(np.arange(len(parcels)), parcels.grid_size)
        blocks_per_side = int(np.ceil(np.sqrt(len(districts))))
        district = (
            (
                row * blocks_per_side // parcels.grid_size * blocks_per_side
                + column * blocks_per_side // parcels.grid_size
            )
            * len(districts)
            // blocks_per_side**2
        )
        self._row_order = np.argsort(district.astype(np.int16), kind="stable")
        index_in_district = np.empty(len(parcels), np.int64)
        index_in_district[self._row_order] = np.arange(len(parcels)) - np.searchsorted(
            district[self._row_order], district[self._row_order]
        )
        town, lot = np.divmod(index_in_district // 8, _LOTS_PER_TOWN)
        self._lot_number = _join_bytes(_encode_integers(lot + 1), _encode_integers(index_in_district % 8 + 1), b"-")
        pnu_suffix = (101 + town) * 10**11 + 10**8 + (lot + 1) * 10**4 + index_in_district % 8 + 1
        self._pnu = _join_bytes(_take_encoded(districts, district), _encode_integers(pnu_suffix), b"")
        self._lot_columns = {
            "시군구코드": _take_encoded(districts, district),
            "법정동코드": _encode_integers((101 + town) * 100),
            "대지구분코드": _encode_integers(np.zeros_like(lot)),
            "번": _encode_integers(lot + 1),
            "지": _encode_integers(index_in_district % 8 + 1),
        }
        self._district_name = _take_encoded((f"{province} {name}" for name in districts.values()), district)

    def find_indices(self, pnus: pa.ChunkedArray) -> IntArray:
        """Return the index in `parcels` of each of `pnus` that exists."""
        indices = pc.index_in(pnus.cast(pa.large_binary()), self._pnu).drop_null()
        return np.asarray(indices.to_numpy(), np.int64)

    def _get_category_column(self, column: str) -> pa.Array:
        return _take_encoded((row[column] for row in _load_paper_categories()), self.parcels.category)

    def _write_csv(self, path: Path, columns: Mapping[str, pa.Array], row_indices: IntArray | None = None) -> None:
        lines = _join_bytes(_join_bytes(*columns.values(), b","), b"\r\n", b"")
        lines = lines.take(self._row_order if row_indices is None else row_indices)
        byte_count = pc.sum(pc.binary_length(lines)).as_py()
        with path.open("wb") as file:
            file.write(f"{','.join(columns)}\r\n".encode(_ENCODING))
            file.write(lines.buffers()[2][:byte_count])

    def write_land_use(self, path: Path) -> None:
        """Write AL_D195, the land characteristics, to `path`: the land-use class and the attributes that predict it."""
        parcels = self.parcels
        names = {row["code"]: row["label"] for row in load_reference_table("uses")}
        codes = [profile["code"] for profile in load_use_profiles()]
        columns = {
            "고유번호": self._pnu,
            "법정동명": self._district_name,
            "지목코드": self._get_category_column("code"),
            "토지면적": _encode_integers(parcels.area_m2),
            "토지이용상황코드": _take_encoded([*codes, "000"], parcels.use),
            "토지이용상황": _take_encoded([*(names[code] for code in codes), "지정되지않음"], parcels.use),
        }
        for name, (code, label) in _ATTRIBUTE_HEADERS.items():
            columns[code] = _take_encoded(ATTRIBUTE_LABELS[name], parcels.attributes[name])
            columns[label] = _take_encoded(ATTRIBUTE_LABELS[name].values(), parcels.attributes[name])
        self._write_csv(path, {**columns, "공시지가": _encode_integers(parcels.price_won)})

    def write_register(self, path: Path) -> None:
        """Write AL_D003, the land register, to `path`: the land category, without geometry."""
        columns = {"고유번호": self._pnu, "법정동명": self._district_name, "지번": self._lot_number}
        columns |= {"지목코드": self._get_category_column("code"), "지목명": self._get_category_column("label")}
        self._write_csv(path, {**columns, "면적": _encode_integers(self.parcels.area_m2)})

    def write_buildings(self, path: Path) -> None:
        """Write the building register (표제부) to `path`: a building on `_REGISTERED_SHARE` of the built parcels."""
        parcels, rng = self.parcels, np.random.default_rng(0)
        use_codes = [profile["code"] for profile in load_use_profiles()]
        building_indices = np.array(
            [list(_BUILDING_USES).index(code) if code in _BUILDING_USES else -1 for code in [*use_codes, ""]]
        )[parcels.use]
        is_registered = (building_indices >= 0) & (rng.random(len(parcels)) < _REGISTERED_SHARE)
        is_farmland = np.isin(_PAPER_CATEGORIES, ["01", "02", "03"])[parcels.category]
        building_indices[is_farmland & (rng.random(len(parcels)) < _FARM_BUILDING_SHARE)] = -1
        codes, names = zip(*_BUILDING_USES.values(), _FARM_BUILDING, strict=True)
        years, months, days = rng.integers((1965, 1, 1), (2025, 13, 29), (len(parcels), 3)).T
        columns = self._lot_columns | {
            "주용도코드": _take_encoded(codes, building_indices),
            "주용도코드명": _take_encoded(names, building_indices),
            "사용승인일": _encode_integers(years * 10_000 + months * 100 + days),
        }
        self._write_csv(path, columns, self._row_order[is_registered[self._row_order]])

    def write_cadastre(self, path: Path) -> None:
        """Write AL_D002, the cadastral map, to `path`: polygons, with the category as the lot number's suffix."""
        import pyogrio

        category_symbols = pa.array([row["spellings"][0] for row in _load_paper_categories()], pa.large_string()).take(
            self.parcels.category
        )
        lot_labels = pc.binary_join_element_wise(
            self._lot_number.cast(pa.large_string()), category_symbols, pa.scalar("", pa.large_string())
        )
        table = pa.table(
            [self._pnu.cast(pa.string()), lot_labels.cast(pa.string()), _build_geometries(self.parcels)],
            schema=pa.schema(
                [_create_text_field("A1", 19), _create_text_field("A5", 12), pa.field("geometry", pa.binary())]
            ),
        )
        pyogrio.write_arrow(
            table.take(self._row_order),
            path,
            geometry_name="geometry",
            geometry_type="Polygon",
            crs="EPSG:5186",
            encoding=_ENCODING,
            layer_options={"DBF_DATE_LAST_UPDATE": "2025-01-01"},
        )


def _create_text_field(name: str, width: int) -> pa.Field:
    return pa.field(name, pa.string(), metadata={"GDAL:OGR:width": str(width)})


def _build_geometries(parcels: Parcels) -> pa.Array:
    """Return a gapless quadrilateral per parcel as WKB: the cells of a grid with randomly jittered vertices."""
    vertices_per_side = parcels.grid_size + 1
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (vertices_per_side, vertices_per_side, 2))
    corners = ((np.indices((vertices_per_side, vertices_per_side)).T + jitter) * _PARCEL_SIDE_M + _GRID_ORIGIN).round(2)
    row, column = np.divmod(np.arange(len(parcels)), parcels.grid_size)
    wkb = np.empty(len(parcels), [("order", "u1"), ("head", "<u4", 3), ("ring", "<f8", (5, 2))])
    wkb["order"], wkb["head"] = 1, (3, 1, 5)  # little-endian; a polygon of one ring of five points
    for vertex_index, (row_offset, column_offset) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]):
        wkb["ring"][:, vertex_index] = corners[row + row_offset, column + column_offset]
    return pa.Array.from_buffers(pa.binary(wkb.itemsize), len(wkb), [None, pa.py_buffer(wkb.tobytes())]).cast(
        pa.binary()
    )
