"""`calib train`. Imports nothing heavy until it runs, so that `--help` stays quick."""

# ruff: noqa: B008 - Typer reads each flag from its parameter's default

import importlib.util
from pathlib import Path
from typing import Any

import typer

from calib_cli.errors import InputError


def _flag(text: str, metavar: str | None = None, *names: str) -> Any:
    """Every flag defaults to None, which leaves the setting to the config file and the preset."""
    return typer.Option(None, *names, help=text, metavar=metavar, show_default=False)


def _switch(text: str, name: str) -> Any:
    """One without a `--no-` form."""
    return _flag(text, None, name)


def train(
    *,
    dataset: str | None = _flag("A name, a folder, a table, or module:Class.", "NAME"),
    learner: str | None = _flag("A name or module:Class; ft by default.", "NAME"),
    network: str | None = _flag("A name, a Hugging Face model, a folder, or module:Class.", "NAME"),
    freeze: bool | None = _switch(
        "Leave the network as it is, and learn a head on its features.", "--freeze"
    ),
    preset: str | None = _flag("Supplies every setting that you leave out.", "NAME"),
    config: Path | None = _flag("A TOML file of settings; flags win over it.", "FILE"),
    assignments: list[str] | None = _flag(
        "Any setting of the run or its learner. May be repeated.", "KEY=VALUE", "--set"
    ),
    states: str | None = _flag("How many states, or the classes of each, as in 50,10,10.", "N"),
    blur: float | None = _flag("The share of each class that arrives in later states.", "SHARE"),
    domains: str | None = _flag(
        "One state for each value of this column, or each top folder.", "COLUMN|folders"
    ),
    memory: int | None = _flag("The most examples kept from earlier states.", "N"),
    memory_per_class: int | None = _flag("In place of --memory: so many of each class seen.", "N"),
    imbalance: str | None = _flag("none, soft or strong.", "NAME"),
    seed: int | None = _flag("Seeds every random choice; 0 by default.", "N"),
    data_dir: Path | None = _flag("Else $CALIB_DATA/NAME, else data/NAME.", "DIR"),
    download: bool | None = _switch("Fetch the set if it is missing.", "--download"),
    input_column: str | None = _flag("A table's column of text or embeddings.", "NAME"),
    label_column: str | None = _flag("A table's column of labels.", "NAME"),
    max_classes: int | None = _flag("Use only the first N classes.", "N"),
    class_order: str | None = _flag("dataset, seed, or names joined by commas.", "ORDER"),
    image_size: int | None = _flag("The side of the network's input in pixels.", "N"),
    skip_unreadable: bool | None = _switch("Count and leave out broken images.", "--skip-unreadable"),
    epochs: int | None = _flag("Epochs in each state.", "N"),
    lr: float | None = _flag("The learning rate at the start of each state.", "RATE"),
    first_epochs: int | None = _flag("Epochs in the first state, if they differ.", "N"),
    first_lr: float | None = _flag("The first state's learning rate, if it differs.", "RATE"),
    batch_size: int | None = _flag("Rows a step, over all processes.", "N"),
    entropy: str | None = _flag("Subtract L x the mean entropy from the loss.", "L|paper"),
    calibrate: str | None = _flag("Fit a linear method, such as vs+rc, or tcil after each state.", "METHOD"),
    keep_calibrator: bool | None = _flag("Train on through that layer (the default), or drop it."),
    out: Path | None = _flag("The run's folder; by default under runs/.", "DIR", "--out", "-o"),
    features: bool | None = _flag("Store the penultimate layer (the default)."),
    score_future: bool | None = _switch("Also score the next state's test rows.", "--score-future"),
    keep_weights: bool | None = _switch("Save each state's model under weights/.", "--keep-weights"),
    device: str | None = _flag("auto, cpu, cuda or mps.", "NAME"),
    amp: str | None = _flag("Mixed precision: auto, off, bf16 or fp16.", "NAME"),
    compile: bool | None = _switch("Use torch.compile.", "--compile"),
    deterministic: bool | None = _switch(
        "Repeat a GPU run bit for bit, at some cost in speed.", "--deterministic"
    ),
    workers: int | None = _flag("Processes that decode images.", "N"),
    processes: int = typer.Option(1, min=1, metavar="N", help="Train in N processes, one for each GPU."),
    dry_run: bool = typer.Option(
        False, "--dry-run", help="Check the data and print the plan; train nothing."
    ),
) -> None:
    """Train a class-incremental model and store each state's logits.

    \b
    Example:
      calib train --learner ft --dataset digits

    Prints the path of logits.parquet. The same command again resumes the run, or finds it
    finished. `calib methods` lists the learners, data sets, networks and presets.
    """
    flags = {name: value for name, value in locals().items() if value is not None}
    for name in ("config", "assignments", "processes", "dry_run"):
        flags.pop(name, None)
    require_torch()

    from .config import as_arguments, parse_assignment, read_config, resolve

    if entropy is not None:
        flags.update([parse_assignment(f"entropy={entropy}")])
    from_file = read_config(config) if config else {}
    values = from_file | dict(map(parse_assignment, assignments or [])) | flags
    job = resolve(values)
    if dry_run:
        from .training.dry_run import describe

        typer.echo(describe(job))
        return
    if processes > 1:
        from .hardware.launching import launch

        raise typer.Exit(launch(as_arguments(values), processes))

    from .training.run import run

    if path := run(job):
        typer.echo(path)


def require_torch() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "torchvision"))):
        raise InputError(
            "training needs PyTorch, which comes with the extra calib-cli[train]. "
            "In calib's folder, run: pip install '.[train]'"
        )
