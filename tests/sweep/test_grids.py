"""Reading grids, without training."""

from pathlib import Path
from unittest import mock

import pytest

from calib_trainers.hardware.host import share_of_cores
from calib_trainers.sweep.grid import read_grid
from calib_trainers.sweep.local import run_locally, shares

GRIDS = Path(__file__).parents[2] / "grids"


@pytest.fixture
def grid(tmp_path):
    def write(text):
        (path := tmp_path / "grid.toml").write_text(f'dataset = "digits"\n{text}')
        return path

    return write


def test_lists_are_crossed_and_groups_added(grid):
    path = grid('seed = [0, 1]\n[[group]]\nmemory = [20, 30]\n[[group]]\nlearner = "naive"\nseed = 5')
    found = [(s.learner, s.seed, s.memory) for s in (cell.job.settings for cell in read_grid(path, None, {}))]
    assert found == [("ft", 0, 20), ("ft", 0, 30), ("ft", 1, 20), ("ft", 1, 30), ("naive", 5, 0)]


def test_a_setting_that_is_a_list_is_crossed_only_as_a_list_of_lists(grid):
    for text, expected in [("[2, 4]", [(2, 4)]), ("[[2], [2, 4]]", [(2,), (2, 4)])]:
        cells = read_grid(grid(f'schedule = "steps"\nmilestones = {text}'), None, {})
        assert [cell.job.settings.milestones for cell in cells] == expected


def test_cells_that_are_the_same_run_count_once(grid):
    assert len(read_grid(grid('learner = ["joint", "ft"]\nmemory = [20, 30]'), None, {})) == 3


def test_list_prints_one_line_a_cell(calib, grid):
    lines = calib(
        "sweep", grid("seed = [3, 4]"), "--list", "--out", "here", "--set", "memory=70"
    ).out.splitlines()
    assert [line.split("\t")[:2] for line in lines] == [["0", "pending"], ["1", "pending"]]
    assert lines[1].split("\t")[2].startswith("here/digits-ft-soft-m70-s4-")
    assert lines[1].endswith("\tseed=4")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("sead = [0, 1]", [], "grid.toml: unknown setting 'sead'. Did you mean 'seed'?"),
        ("seed = []", [], "empty list"),
        ("[group]\nseed = 1", [], "[[group]]"),
        ('learner = ["fit", "icarly"]', [], "Did you mean 'ft'?"),
        ("seed = [", [], "is not TOML"),
        ('data_dir = ["a", "b"]', [], "data_dir=a and data_dir=b read different data"),
        ('out = ["a", "b"]', [], "one folder holds all the runs"),
        ("", ["--set", "out=a"], "one folder holds all the runs"),
        ("seed = [0, 1]", ["--index", 2], "--index is 0 to 1"),
    ],
)
def test_mistakes(calib, grid, text, flags, message):
    result = calib("sweep", grid(text), *flags)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_vast_grid_is_refused_before_it_is_expanded(calib, grid):
    lists = "".join(f"{key} = {list(range(2, 102))}\n" for key in ("seed", "memory", "epochs", "batch_size"))
    result = calib("sweep", grid(lists), "--list")
    assert (result.code, result.out) == (2, "")
    assert "100,000,000 cells (100 of seed x 100 of memory x" in result.err


def test_cores_and_gpus_are_shared_out():
    found = [(share["MKL_NUM_THREADS"], share["CUDA_VISIBLE_DEVICES"]) for share in shares(3, 8, ["4", "6"])]
    assert found == [("3", "4"), ("3", "6"), ("2", "4")]
    assert (
        shares(3, 2, [])
        == [{"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}] * 3
    )


def test_a_core_is_shared_only_among_those_allowed_on_it():
    low, high, every = range(8), range(8, 16), range(16)
    assert share_of_cores(low, [low, high]) == 8
    assert share_of_cores(low, [low, low, high]) == 4
    assert share_of_cores(every, [every] * 3) == 5
    assert share_of_cores(every, [every, low]) == 12
    assert share_of_cores([0], [[0]] * 3) == 1


def test_cells_side_by_side_share_the_decoding_workers_too(grid, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("calib_trainers.sweep.local.usable_cores", lambda: 8)
    cells = read_grid(grid("[[group]]\nseed = 1\n[[group]]\nworkers = 5"), tmp_path, {})
    with mock.patch("subprocess.call", return_value=0) as call:
        list(run_locally(cells, 2))
    given = [[word for word in c.args[0] if word.startswith("workers=")] for c in call.call_args_list]
    assert sorted(words[-1] for words in given) == ["workers=3", "workers=5"]


@pytest.mark.parametrize(
    ("name", "n_cells"),
    [
        ("aggarwal", 72),
        ("li", 4 * 3 * (4 + 4 + 3 + 18)),
        ("reduced/aggarwal-cifar100", 16),
        ("reduced/aggarwal-omniglot", 1),
        ("reduced/li-mnist", 150),
        ("reduced/li-eurosat", 12),
    ],
)
def test_the_shipped_grids_are_valid(request, monkeypatch, name, n_cells):
    if "omniglot" in name:  # not a named set, so its images decide some settings
        monkeypatch.setenv("CALIB_DATA", str(request.getfixturevalue("shared") / "data/images"))
    assert [cell.mistake for cell in read_grid(GRIDS / f"{name}.toml", None, {})] == [""] * n_cells
