import pytest

from tests.reports.runs import AGGARWAL, HOSTILE, write_run


@pytest.fixture(scope="session")
def seeds(tmp_path_factory):
    """Three runs that differ only in their seed. Not to be written beside."""
    folder = tmp_path_factory.mktemp("seeds")
    return [write_run(folder / f"s{n}.parquet", AGGARWAL, draw=n, seed=n) for n in range(3)]


@pytest.fixture(scope="session")
def run(seeds):
    return seeds[0]


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Runs whose files, learners, data sets and classes have names that mean something in some format."""
    folder = tmp_path_factory.mktemp("hostile")
    return [
        write_run(
            folder / f"{name.replace('/', '')}.parquet",
            AGGARWAL | {"learner": name, "dataset": name, "protocol": ("incremental", "final")[n % 2]},
            draw=n,
            seed=0,
            class_names=HOSTILE,
        )
        for n, name in enumerate(HOSTILE)
    ]


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
