"""The demo project: synthetic deliveries for two provinces, and their config."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from parcelwalk.core.progress import log_step
from parcelwalk.errors import InputError
from parcelwalk.io.write.staging import stage_directory
from parcelwalk.operations.config import CONFIG_FILE
from parcelwalk.operations.demo.deliveries import DeliveryWriter
from parcelwalk.operations.demo.parcels import Parcels, generate_parcels, load_paper_counts

JEONNAM_SHARE = 0.05

_SEOUL_DISTRICTS = {
    "11110": "종로구", "11140": "중구", "11170": "용산구", "11200": "성동구", "11215": "광진구",
    "11230": "동대문구", "11260": "중랑구", "11290": "성북구", "11305": "강북구", "11320": "도봉구",
    "11350": "노원구", "11380": "은평구", "11410": "서대문구", "11440": "마포구", "11470": "양천구",
    "11500": "강서구", "11530": "구로구", "11545": "금천구", "11560": "영등포구", "11590": "동작구",
    "11620": "관악구", "11650": "서초구", "11680": "강남구", "11710": "송파구", "11740": "강동구",
}  # fmt: skip
_JEONNAM_DISTRICTS = {"46110": "목포시", "46130": "여수시", "46150": "순천시", "46170": "나주시"}

_FIRST_LINE = "# The parcelwalk demo. The deliveries are synthetic: only their class counts are the paper's.\n"
_CONFIG_TEXT = f"""{_FIRST_LINE}workspace = "workspace"
profile = "korea"
source = "inbox/AL_D195_{{code}}_*.csv"
evidence = ["inbox/buildings_{{code}}.csv"]
settle_seconds = 0

[provinces.11]
name = "Seoul"
target = "inbox/AL_D002_11_*.shp"

[provinces.46]
name = "Jeonnam"
target = "inbox/AL_D003_46_*.csv"
"""


@dataclass(frozen=True)
class DemoProject:
    """A demo on disk. `jeonnam` has that province's January parcels, from which February's are derived."""

    config_path: Path
    scale: float
    jeonnam: DeliveryWriter


def _reject_foreign_directory(output_directory: Path) -> None:
    config_path = output_directory / CONFIG_FILE
    is_demo = config_path.is_file() and config_path.read_bytes().startswith(_FIRST_LINE.strip().encode())
    if not is_demo and output_directory.exists() and (output_directory.is_file() or any(output_directory.iterdir())):
        raise InputError(f"{output_directory} contains non-demo files. Choose a new or empty directory for --out.")


def write_project(output_directory: Path, scale: float) -> DemoProject:
    """Write the config and January's deliveries to `output_directory`, at `scale` times their full size.

    The config of an earlier demo is preserved, because the user may have edited it.
    """
    if not 0.001 <= scale <= 1:
        raise InputError(f"--scale cannot be {scale:g}. Choose from 0.001 to 1.")
    _reject_foreign_directory(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    if not (output_directory / CONFIG_FILE).exists():
        (output_directory / CONFIG_FILE).write_text(_CONFIG_TEXT, "utf-8")

    def generate_region(region: str, share: float) -> Parcels:
        return generate_parcels(np.rint(load_paper_counts(region) * share).astype(np.int64), seed=0)

    with log_step("Writing the synthetic deliveries"), stage_directory(output_directory / "inbox") as inbox:
        seoul = DeliveryWriter(generate_region("seoul", scale), "서울특별시", _SEOUL_DISTRICTS)
        seoul.write_land_use(inbox / "AL_D195_11_20250101.csv")
        seoul.write_cadastre(inbox / "AL_D002_11_20250101.shp")
        seoul.write_buildings(inbox / "buildings_11.csv")
        jeonnam = _write_jeonnam(generate_region("jeonnam", scale * JEONNAM_SHARE), inbox, "20250101")
        jeonnam.write_buildings(inbox / "buildings_46.csv")
    return DemoProject(output_directory / CONFIG_FILE, scale, jeonnam)


def _write_jeonnam(parcels: Parcels, inbox: Path, date: str) -> DeliveryWriter:
    writer = DeliveryWriter(parcels, "전라남도", _JEONNAM_DISTRICTS)
    writer.write_land_use(inbox / f"AL_D195_46_{date}.csv")
    writer.write_register(inbox / f"AL_D003_46_{date}.csv")
    return writer


def write_february_delivery(project: DemoProject, parcels: Parcels) -> None:
    """Replace Jeonnam's January delivery in the inbox of `project` with one of `parcels`."""
    inbox = project.config_path.with_name("inbox")
    with log_step("Writing February's synthetic delivery"), stage_directory(inbox) as staging_directory:
        shutil.copytree(inbox, staging_directory, ignore=shutil.ignore_patterns("AL_*_46_*"), dirs_exist_ok=True)
        _write_jeonnam(parcels, staging_directory, "20250201")
