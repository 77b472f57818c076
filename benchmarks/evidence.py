"""Peak memory of `match --evidence` with a synthetic national building register of [ROWS] buildings."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

PARCEL_COUNT = 1_000_000
LOTS_PER_VILLAGE = 500


def write_inputs(directory, building_count):
    """Write the parcels, of which a tenth are houses on dry fields, and the bulk text of buildings and further lots."""
    connection = duckdb.connect()
    connection.execute(
        f"""create macro district(i) as 41000 + i // {LOTS_PER_VILLAGE} // 100;
        create macro village(i) as 10000 + i // {LOTS_PER_VILLAGE} % 100 * 100;
        create macro main_number(i) as lpad((i % {LOTS_PER_VILLAGE} + 1)::varchar, 4, '0');
        create macro lot(i) as concat_ws('|', district(i), village(i), 0, main_number(i), '0000');
        create macro address(i) as concat('경기도 가상시 가상면 가상리 ', i, '번지|경기도 가상시 가상로 ', i);
        create macro line_start(i) as
            concat(1000000000 + i, '|1|일반|2|일반건축물|', address(i), '||', lot(i * 4 // 3 + i % 7))"""
    )
    queries = {
        "parcels.csv": f"""select concat(district(i), village(i), 1, main_number(i), '0000') as 고유번호,
            if(i % 2 = 0, '단독', '전') as 토지이용상황, if(i % 2 = 0 and i % 10 > 0, '대', '전') as 지목명
            from range({PARCEL_COUNT}) as rows(i)""",
        "mart_djy_03.txt": f"""select concat(line_start(i),
            repeat('|0', 21), if(i % 9 = 0, '|21000|동물및식물관련시설', '|01000|단독주택'), repeat('|120.5', 24), '|',
            1950 + i % 73, '0316', repeat('|0', 16)) from range({building_count}) as rows(i)""",
        "mart_djy_05.txt": f"""select concat(line_start(i),
            repeat('|0', 10), '|', lot(i * 4 // 3 + 9), repeat('|', 5))
            from range(0, {building_count}, 4) as rows(i)""",
    }
    for name, query in queries.items():
        options = "header" if name.endswith(".csv") else "header false, quote ''"
        connection.execute(f"copy ({query}) to $path (format csv, {options})", {"path": str(directory / name)})


def main():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_inputs(directory, int(sys.argv[1]) if len(sys.argv) > 1 else 8_000_000)
        size = sum(path.stat().st_size for path in directory.glob("*.txt"))
        command = [sys.executable, "-c", "from parcelwalk.cli import main; main()", "match", directory / "parcels.csv"]
        command += ["--profile", "korea", "--evidence", directory / "mart_djy_*.txt", "--out", directory / "result"]
        subprocess.run(command, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"{size / 1e9:.1f} GB of text: peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB, {cpu_seconds:.0f} CPU seconds")
