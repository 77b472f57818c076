import pytest
from align_helpers import COVER_CSV, HABITATS_CSV, write_text


@pytest.fixture
def legend_paths(tmp_path):
    return write_text(tmp_path / "habitats.csv", HABITATS_CSV), write_text(tmp_path / "cover.csv", COVER_CSV)
