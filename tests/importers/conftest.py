import logging

import pytest


@pytest.fixture
def path(tmp_path):
    """Without an extension, since calib must go by content."""
    return tmp_path / "saved"


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, logger="calib")
    return caplog
