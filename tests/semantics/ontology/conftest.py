import pytest

from parcelwalk import api


@pytest.fixture
def build_ontology(tmp_path):
    """Return a function that writes `text` to the file `name` and builds an ontology from it."""

    def write_and_build(text, name="uses.csv", *, file_encoding="utf-8", **options):
        (tmp_path / name).write_text(text, file_encoding)
        return api.ontology_build(tmp_path / name, out=tmp_path / name.partition(".")[0], **options)

    return write_and_build
