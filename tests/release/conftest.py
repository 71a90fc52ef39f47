import shutil

import pytest

from tests.conftest import ROOT


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The files of a clone that the docs use, as the working folder."""
    for folder in ("sample_data", "grids"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("logits.*.parquet"))
    monkeypatch.chdir(tmp_path)
    return tmp_path
