"""From flags and files to settings, and the errors on the way."""

import dataclasses
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from calib_trainers import presets
from calib_trainers.catalog import DATASETS, LEARNERS, catalog
from calib_trainers.config import resolve
from calib_trainers.config.checks import FIELD_TYPES
from calib_trainers.settings import Settings

from .support import TINY, assert_refused, class_folders, footer_of, rows_of


def test_flags_beat_the_file_which_beats_the_learners_section_which_beats_the_preset(train, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text('dataset = "digits"\nlearner = "icarl"\nseed = 3\nepochs = 7\nweight-decay = 0.25\n')
    planned = tomllib.loads(train("--config", config, "--seed", 4, "--set", "flip=true", "--dry-run").out)
    expected = {"seed": 4, "flip": True, "epochs": 7, "weight_decay": 0.25, "head": "full", "momentum": 0.9}
    assert {key: planned[key] for key in expected} == expected


def test_ilsvrc_needs_nothing_but_its_name(monkeypatch):
    monkeypatch.setenv("CALIB_DATA", "/sets")
    job = resolve({"learner": "ft", "dataset": "ilsvrc"})
    s = job.settings
    assert (s.network, s.states, s.memory, s.imbalance, s.epochs) == ("resnet18", 10, 5000, "soft", 25)
    assert job.environment.data_dir == Path("/sets/ilsvrc")


@pytest.mark.slow
@pytest.mark.parametrize("preset", presets.names())
def test_every_preset_resolves_for_every_learner_and_data_set(preset):
    for dataset in (name for name, entry in DATASETS.entries.items() if not entry.is_text):  # needs the hub
        for learner in LEARNERS.entries:
            assert (
                resolve({"dataset": dataset, "learner": learner, "preset": preset}).settings.preset == preset
            )


@pytest.mark.parametrize(
    ("dataset", "learner", "weight"),
    [
        ("mnist", "naive", 0.075),
        ("mnist", "derpp", 0.005),
        ("cifar100", "naive", 0.1),
        ("atari", "replay", 0.0025),
    ],
)
def test_the_papers_entropy_weight(dataset, learner, weight):
    assert resolve({"dataset": dataset, "learner": learner, "entropy": "paper"}).settings.entropy == weight


def test_a_runs_name_follows_its_settings_and_not_its_environment():
    name = resolve({"dataset": "digits"}).folder
    assert resolve({"dataset": "digits", "device": "cpu", "workers": 3, "data_dir": "x"}).folder == name
    assert resolve({"dataset": "digits", "momentum": 0.8}).folder != name


def test_a_setting_added_later_leaves_names_as_they_are():
    later = dataclasses.make_dataclass("Later", [("novelty", int, 0)], bases=(Settings,), frozen=True)
    assert later("digits").run_name == Settings("digits").run_name != later("digits", novelty=1).run_name


@pytest.mark.parametrize(("size", "preset", "side"), [((24, 20), "small", 20), ((300, 240), "aggarwal", 224)])
def test_own_images_get_a_preset_that_suits_them(tmp_path, size, preset, side):
    s = resolve({"dataset": str(class_folders(tmp_path / "pets", "abcd", 2, size=size))}).settings
    assert (s.dataset, s.preset, s.image_size, s.states) == ("pets", preset, side, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--learner", "icarI"), ["Did you mean 'icarl'"]),
        (("--dataset", "cifar-100"), ["Did you mean 'cifar100'"]),
        (("--dataset", "no/such"), ["no/such is not a folder"]),
        (("--network", "resnet-18"), ["Did you mean 'resnet18'"]),
        (("--preset", "smal"), ["Did you mean 'small'"]),
        (("--set", "momentun=0.5"), ["Did you mean 'momentum'"]),
        (("--set", "momentum"), ["key=value"]),
        (("--set", "flip=3"), ["flip must be true or false"]),
        (("--set", "schedule=steps"), ["milestones"]),
        (("--imbalance", "sotf", "--lr", 0, "--memory", -1), ["3 settings", "'soft'", "lr", "memory"]),
        (("--lr", "nan"), ["finite"]),
        (("--states", 11), ["too few for 11 states"]),
        (("--max-classes", 11), ["10 classes"]),
        (("--class-order", "1,2,1"), ["twice"]),
        (("--entropy", "paper"), ["Give a number"]),
        (("--calibrate", "dirichlet"), ["dirichlet is not one", "calib apply"]),
        (("--calibrate", "nem"), ["nem reads features"]),
        (("--calibrate", "ts+vs"), ["vs can only be the first step"]),
        (("--calibrate", "ts+rc+th"), ["one suffix"]),
        (("--calibrate", "vs", "--set", "vs.ridg=1"), ["ridge"]),
        (("--calibrate", "th", "--set", "calibrator_fit=paper"), ["ts, vs or ms", "head=full"]),
        (("--calibrate", "ts", "--set", "calibrator_fit=paper", "--learner", "lwf"), ["does not suit lwf"]),
        (("--calibrate", "ts", "--set", "val_fraction=0"), ["val_fraction"]),
        (("--calibrate", "ts", "--learner", "icarl"), ["--no-keep-calibrator"]),
        (("--learner", "bic", "--memory", 5), ["--memory 10"]),
        (("--network", "dqn"), ["--image-size"]),
        (("--config", "absent.toml"), ["absent.toml"]),
        (("--config", __file__), ["not TOML"]),
        (("--dataset", "mnist", "--data-dir", "absent"), ["absent", "idx3", "class folders", "--download"]),
        (("--dataset", "ilsvrc", "--data-dir", "absent", "--download"), ["Kaggle", "image-net.org"]),
    ],
)
def test_a_mistake_is_one_error_and_leaves_nothing_behind(train, tmp_path, arguments, words):
    assert_refused(train("--dataset", "digits", *arguments), *words)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_dry_run_writes_nothing_and_foretells_the_run(train, tmp_path):
    plan = train(*TINY, "--imbalance", "none", "--dry-run").out
    assert not list(tmp_path.iterdir())
    # The digits 0 to 5 have 178, 182, 177, 183, 181 and 182 images, of which 36 each are held out.
    assert "mean 144.50, sd 2.22, from 141 to 147" in plan
    (tmp_path / "plan.toml").write_text(plan)
    outcome = train("--config", tmp_path / "plan.toml")
    # The bound lets training rows fill the whole memory, of which ft gives 5 places to validation rows.
    assert f"at most {len(rows_of(outcome)) + 2 * 5:,} rows" in plan
    assert footer_of(outcome)["run"]["epochs"] == 2


@pytest.mark.slow
def test_settings_and_the_catalog_need_no_torch():
    program = (
        "import sys; sys.modules['torch'] = None\n"
        "from calib_trainers import catalog, config\n"
        "from calib_trainers.storage import folder\n"
        "from calib_cli.main import run\n"
        "assert catalog.catalog() and config.resolve({'dataset': 'ilsvrc'}).folder\n"
        "sys.exit(run(['train', '--dataset', 'digits']))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "pip install '.[train]'" in result.stderr


def test_the_docs_name_everything_there_is():
    pages = "".join(
        (Path(__file__).parents[2] / f"docs/{page}.md").read_text() for page in ("training", "datasets")
    )
    names = [name for listing in catalog().values() for name in listing]
    assert [name for name in [*names, *FIELD_TYPES] if f"`{name}`" not in pages] == []
