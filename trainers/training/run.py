"""One run, from a checked job to its logits.parquet."""

import platform
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

import calib_cli
from calib_cli.machine import allowed_cores
from calib_cli.notices import counted, held_back, note, warn

from ..hardware.device import Hardware, choose_hardware
from ..hardware.host import share_of_cores, workers_for
from ..hardware.world import World, connected, world_from_environment
from ..settings import TrainingJob
from ..storage.folder import FoundData, RunFolder
from ..storage.sources import files_stamp, plugin_digests
from .engine import Engine
from .feeding import open_feed
from .loop import Loop
from .plan import Plan, make_plan
from .progress import progress_bar


def run(job: TrainingJob) -> Path | None:
    """Train, resume, or find the run finished. Returns the result's path in the process that writes it."""
    folder, world = RunFolder(job.folder), world_from_environment()
    hardware = choose_hardware(job.environment, world.local_rank)
    with hardware.in_use(), connected(world, hardware.device) as world, ExitStack() as stack:
        if world.local_rank:  # the machine's first process says the same
            stack.enter_context(held_back())
        data_dir = job.environment.data_dir.resolve()
        stamp = world.from_writer(lambda: files_stamp(data_dir))
        is_finished = world.from_writer(lambda: folder.is_finished(job, stamp_of=lambda _: stamp))
        if not is_finished:
            workers = _workers(job, world)
            plan = make_plan(job, workers)

            def claim() -> bool:
                stack.enter_context(folder.locked())
                read = stamp or files_stamp(data_dir)  # --download may have fetched them since
                folder.claim(job, FoundData(plan.data_digest, plan.examples.identity(), read))
                return folder.has_result(job)

            is_finished = world.from_writer(claim)
            if not is_finished:
                _train(job, plan, folder, hardware, world, workers)
        if is_finished:
            world.from_writer(lambda: _leave_finished(job, folder))
    return folder.result if world.is_writer else None


def _workers(job: TrainingJob, world: World) -> int:
    host, cores = socket.gethostname(), allowed_cores()
    neighbours = [theirs for where, theirs in world.gather((host, cores)) if where == host]
    asked = job.environment.workers
    return workers_for(share_of_cores(cores, neighbours)) if asked is None else asked


def _leave_finished(job: TrainingJob, folder: RunFolder) -> None:
    note(f"{folder.path} is already finished.")
    if job.environment.keep_weights and not folder.weights(0).exists():
        warn("That run kept no weights. Train again with another --out to get them.")
    if folder.checkpoint.exists():  # killed between writing the result and tidying up
        folder.tidy()


def _train(
    job: TrainingJob, plan: Plan, folder: RunFolder, hardware: Hardware, world: World, workers: int
) -> None:
    settings, stream, device = job.settings, plan.stream, hardware.device
    if world.is_writer:
        note(
            f"Training {settings.learner} on {settings.dataset} ({settings.preset} preset, {device.type}): "
            f"{len(stream.class_names):,} classes in {counted(len(stream.states), 'state')}."
        )
    with open_feed(job, plan, hardware, workers) as feed:
        engine = Engine(plan.learner, feed, hardware, world, compiled=job.environment.compile)
        with progress_bar(visible=world.is_writer) as bar:
            Loop(engine, plan, folder, job.environment, _record(job, plan, hardware, world), bar).run()
    world.from_writer(lambda: folder.finish(len(stream.states)))


def _record(job: TrainingJob, plan: Plan, hardware: Hardware, world: World) -> dict[str, Any]:
    """The footer's `run`. Reports average runs that differ only in `seed` and the two nested keys."""
    record = plan.settings.as_json()
    if digests := plugin_digests(job.settings):
        record["plugin_digests"] = digests
    record["data_digest"] = plan.data_digest
    record["versions"] = {
        "calib": calib_cli.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "torch": str(torch.__version__),
    }
    record["environment"] = {
        "device": hardware.device.type,
        "precision": str(hardware.half or torch.float32).removeprefix("torch."),
        "deterministic": hardware.deterministic,
        "processes": world.size,
        "threads": torch.get_num_threads(),
    }
    return record
