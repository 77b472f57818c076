"""Join two shuffled synthetic CP949 deliveries by parcel id, at the size of a province and of all Korea."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.timing import build_parcelwalk_command, get_cached_inputs, measure_commands
from parcelwalk.korea import codes

PROVINCE_ROWS = 3_840_000
NATIONAL_ROWS = 39_000_000
_BATCH_ROWS = 500_000


def _write_deliveries(directory: Path, row_count: int) -> None:
    """Write two files of the same parcels, shuffled independently. 10% of the parcels have a random category."""
    rng = np.random.default_rng(0)
    uses, categories = ([row["code"] for row in codes.load_reference_table(name)] for name in ("uses", "categories"))
    use = rng.integers(len(uses), size=row_count, dtype=np.int8)
    category = np.where(
        rng.random(row_count) < 0.1, rng.integers(len(categories), size=row_count), use % len(categories)
    )
    sides = (("uses", "토지이용상황코드", uses, use), ("categories", "지목코드", categories, category))
    constant_cells = pa.scalar("경기도 수원시 장안구 파장동,일반,2026-05-01".encode("cp949"))
    for name, column, class_codes, class_indices in sides:
        order = rng.permutation(row_count)
        with (directory / f"{name}.csv").open("wb") as file:
            file.write(f"고유번호,법정동명,대장구분명,데이터기준일자,면적,{column}\n".encode("cp949"))
            for start in range(0, row_count, _BATCH_ROWS):
                parcels = order[start : start + _BATCH_ROWS]
                district, lot = np.divmod(parcels, 20_000)
                ids = (
                    (41_111 + district // 10) * 10**14 + (101 + district % 10) * 10**11 + 10**8 + (lot // 4 + 1) * 10**4
                )
                ids, areas = (pa.array(values).cast(pa.string()) for values in (ids + lot % 4, parcels % 9000 + 10))
                last_cells = pa.array([f"{code}\n" for code in class_codes]).take(class_indices[parcels])
                cells = [values.cast(pa.binary()) for values in (ids, constant_cells, areas, last_cells)]
                lines = pc.binary_join_element_wise(*cells, pa.scalar(b","))
                file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[PROVINCE_ROWS, NATIONAL_ROWS], help="on each side")
    sizes = parser.parse_args().rows
    print("| Rows a side | Command | Seconds | Processor seconds | Peak MB |\n|--:|---|--:|--:|--:|")
    for row_count in sizes:
        _measure_join(row_count)


def _measure_join(row_count: int) -> None:
    directory = get_cached_inputs(f"join-{row_count}", partial(_write_deliveries, row_count=row_count))
    match_arguments = ("match", "uses.csv", "categories.csv")
    column_options = ("--key", "고유번호", "--source-class", "토지이용상황코드", "--target-class", "지목코드")
    commands = {
        "`match --key`": build_parcelwalk_command(*match_arguments, *column_options, "--out", "plain"),
        "`match --profile korea`": build_parcelwalk_command(*match_arguments, "--profile", "korea", "--out", "profile"),
    }
    for name, run in measure_commands(commands, directory, repeats=3 if row_count <= PROVINCE_ROWS else 1).items():
        print(
            f"| {row_count:,} | {name} | {run.seconds:.1f} | {run.cpu_seconds:.1f} | {run.peak_mb:,.0f} |", flush=True
        )
    for result in ("plain", "profile"):
        assert pc.sum(pq.read_table(directory / result / "crosstab.parquet")["weight"]).as_py() == row_count, (
            "parcels were lost"
        )
