"""Details of the papers' recipes, and the runs that began before their presets had them."""

import json
from pathlib import Path

import pytest

from calib_trainers.config import resolve
from calib_trainers.training.engine import Engine

from .support import TINY, class_folders, opened

EDITION_1 = Path(__file__).parents[1] / "frozen/presets-1.json"


@pytest.mark.parametrize("dataset", ["vggface2", "landmarks"])
def test_classes_arrive_at_random(tmp_path, dataset):
    class_folders(tmp_path, names := list("abcdefghij"), 2, size=(4, 4))
    orders = [
        opened(dataset=dataset, data_dir=tmp_path, learner=name)[1].class_names for name in ("ft", "bic")
    ]
    assert orders[0] == orders[1] != names == sorted(orders[0])


def test_lucirs_batch():
    assert resolve({"dataset": "ilsvrc", "learner": "lucir"}).settings.batch_size == 128


@pytest.mark.slow
def test_bics_weight_decay_falls_with_the_state(train, monkeypatch):
    assert resolve({"dataset": "ilsvrc", "learner": "bic"}).settings.decay_by_state
    decays, step = {}, Engine.step

    def noting(engine, state, batch):
        decays[state.number] = engine.optimiser.param_groups[0]["weight_decay"]
        return step(engine, state, batch)

    monkeypatch.setattr(Engine, "step", noting)
    train(
        *TINY, "--epochs", 1, "--network", "mlp", "--set", "decay_by_state=true", "--set", "weight_decay=1e-4"
    )
    assert decays == pytest.approx({0: 3e-4, 1: 1.5e-4, 2: 1e-4})


@pytest.mark.parametrize("out", [None, "named"])
@pytest.mark.parametrize("case", json.loads(EDITION_1.read_text()), ids=lambda case: case["name"])
def test_a_run_keeps_the_settings_that_it_began_with(tmp_path, monkeypatch, case, out):
    monkeypatch.chdir(tmp_path)
    values = case["values"] | ({"out": out} if out else {})
    today = resolve(values)
    (folder := Path(out or f"runs/{case['name']}")).mkdir(parents=True)
    manifest = {"settings": case["settings"], "data_digest": "", "data_dir": ""}
    (folder / "run.json").write_text(json.dumps(manifest))
    (folder / "checkpoint.pt").touch()
    found = resolve(values)
    assert (found.folder, found.settings.as_json()) == (folder, case["settings"])
    assert found.settings != today.settings

    # The same settings, chosen since then, are another command's run.
    (folder / "run.json").write_text(json.dumps(manifest | {"presets": 2}))
    assert resolve(values) == today


@pytest.mark.parametrize("dataset", ["ilsvrc", "vggface2", "landmarks"])
@pytest.mark.parametrize("edition", [2, 3])
def test_only_a_run_that_began_with_shrunk_images_goes_on_with_them(tmp_path, dataset, edition):
    values = {"dataset": dataset}
    assert not resolve(values, tmp_path).settings.shrink
    jobs = {shrink: resolve(values | {"shrink": shrink}, tmp_path) for shrink in (False, True)}
    for job in jobs.values():
        job.folder.mkdir()
        manifest = {"settings": job.settings.as_json(), "data_digest": "", "data_dir": "", "presets": edition}
        (job.folder / "run.json").write_text(json.dumps(manifest))
        (job.folder / "checkpoint.pt").touch()
    assert resolve(values, tmp_path) == jobs[True]
    assert resolve(values | {"shrink": False}, tmp_path) == jobs[False]
