"""`calib import`: other people's files in, one logit file out."""

import json
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from ..layout import ModelOutput
from ..options import FileSets, ReadOptions
from .paths import STREAM, output_file, print_path, refuse_overwriting, spooled_stdin

_COLUMNS_OF_TABLES = ("method", "metric", "group", "variant", "paper", "file")


def import_(
    *,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="A file that holds everything, or - for stdin."),
    ] = None,
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="FILE", help="The file to write; - for stdout.")
    ] = None,
    append: Annotated[
        str | None, typer.Option(metavar="FILE", help="A run to add a state to, in place unless -o is given.")
    ] = None,
    named: Annotated[
        list[str] | None,
        typer.Option(
            "--run", metavar="KEY=VALUE", help="A setting of the run, such as learner=foster or seed=1."
        ),
    ] = None,
    given: FileSets,
    reading: ReadOptions,
    class_order: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The classes in order of arrival, one a line.")
    ] = None,
    states: Annotated[
        str | None, typer.Option("--states", metavar="LIST", help="The state of each file, such as 0,1,1,2.")
    ] = None,
    prior: Annotated[
        str | None,
        typer.Option("--prior", metavar="PRIOR", help="The run's class shares in use: uniform or val."),
    ] = None,
) -> None:
    """Turn saved arrays or tables into a logit file.

    \b
    Examples:
      calib import --logits z.npy --labels y.npy --val-logits vz.npy --val-labels vy.npy -o logits.parquet
      calib import predictions.csv -o logits.parquet
      calib import --logits 'test_*.pt' --val-logits 'val_*.pt' -o run.parquet
      calib import foster1.npz --run learner=foster --run seed=1 -o foster1.parquet
      calib import --append run.parquet march.csv

    Reads .npy, .npz, .pt, safetensors, pickles of arrays, Parquet, Feather, Excel, CSV, text and JSON Lines,
    and never runs code from a file. For several states, repeat a flag or give it a quoted pattern.
    Tables average the runs whose --run settings differ only in the seed.
    """
    from ..columns.file_sets import import_sets, open_run, plan
    from ..store.atomic import exclusively

    if (out := out or append) is None:
        raise InputError("there is nowhere to write. Give -o FILE, or --append FILE to add to a run.")
    if append is not None and (reading.classes_per_state or class_order):
        raise InputError(
            "--append tells new classes by their names. Leave out --classes-per-state and --class-order."
        )
    if files and (len(files) > 1 or given.logits):
        raise InputError(
            f"it is not clear what {files[-1]} holds. Give one FILE, or name each with a flag such as "
            "--logits or --labels, and put quotes around a pattern."
        )
    settings = _settings(named or [])
    sets = plan(replace(given, logits=files or given.logits), states)
    inputs = [name for files_of_set in sets for name in files_of_set.files]
    refuse_overwriting(out, [*inputs, *reading.files, class_order])
    with ExitStack() as stack:
        places = {STREAM: stack.enter_context(spooled_stdin())} if STREAM in inputs else {}
        run = None
        if append is not None:
            stack.enter_context(exclusively(append))
            run = open_run(append)
            settings = run.settings_with(settings)
            is_multi_label = reading.multi_label or run.file.footer.is_multi_label
            reading = replace(reading, expected=ModelOutput(run.file.kind), multi_label=is_multi_label)
        with output_file(out) as target:
            import_sets(
                sets,
                target,
                reading,
                class_order,
                places,
                run,
                prior,
                settings=settings,
                doubts_states=states is None,
            )
    if out != STREAM:
        print_path(out)


def _settings(pairs: list[str]) -> dict[str, object]:
    settings: dict[str, object] = {}
    for pair in pairs:
        key, _, text = (part.strip() for part in pair.partition("="))
        if not (key and text) or ("," in text and "=" in text):
            raise InputError(
                f"--run takes one KEY=VALUE, not '{pair}'. Repeat it: --run learner=foster --run seed=1."
            )
        if key in _COLUMNS_OF_TABLES:
            raise InputError(
                f"--run {pair}: tables have a '{key}' of their own. Use another key, such as learner."
            )
        if key in settings:
            raise InputError(f"--run gives {key} twice. Give it once.")
        settings[key] = _value(text)
    return settings


def _value(text: str) -> object:
    """A number or a boolean only if it reads back as typed, since version 1.10 is not version 1.1."""
    with suppress(ValueError):
        value = json.loads(text)
        if isinstance(value, int | float) and json.dumps(value, allow_nan=False) == text:
            return value
    return text
