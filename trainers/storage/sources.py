"""Digests of the user's own code and data, whose names alone do not say what a run was made of."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from calib_cli.plugins import import_users_module

from ..datasets.inputs import digest, file_digest
from ..model_files import takes_text
from ..settings import Settings, TrainingJob, is_plugin

_CALIB = ("calib_cli", "calib_trainers")


def plugin_digests(settings: Settings) -> dict[str, str]:
    names = (settings.learner, settings.network, settings.dataset, *(settings.calibrate or "").split("+"))
    return {name: found for name in names if (found := plugin_digest(name))}


def source_digests(job: TrainingJob) -> dict[str, str]:
    """Of each plugin, and of the files of a data set that is a table."""
    digests = plugin_digests(job.settings)
    if job.settings.network == "none" or takes_text(job.settings):
        from ..datasets.tables import table_files

        if files := table_files(job.environment.data_dir):
            digests[job.settings.dataset] = digest(file_digest(path) for path, _ in files)
    return digests


def files_stamp(root: Path) -> str | None:
    """Changes when any file under `root` is touched, and costs a look-up of each. None if there is none."""
    files = [(str(root), root.stat())] if root.is_file() else _files_under(root, set())
    stamp = digest((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for path, status in files)
    return None if stamp == digest([]) else stamp


def _files_under(folder: Path, visited: set[Path]) -> Iterator[tuple[str, os.stat_result]]:
    """Through links, as the readers go, and without hidden files and the folders of runs."""
    place = folder.resolve()
    if place in visited:
        return
    visited.add(place)
    try:
        with os.scandir(folder) as found:
            entries = sorted((e for e in found if not e.name.startswith(".")), key=lambda entry: entry.name)
    except OSError:  # which the reader reports, if it needs this folder
        return
    if len(visited) > 1 and any(entry.name == "run.json" for entry in entries):
        return
    for entry in entries:
        with suppress(OSError):
            if entry.is_dir():
                yield from _files_under(Path(entry), visited)
            else:
                yield entry.path, entry.stat()


def plugin_digest(name: str) -> str | None:
    """Of the files of a `module:Class`."""
    files = source_files(import_users_module(name.partition(":")[0])) if is_plugin(name) else set()
    return digest(map(file_digest, sorted(files))) if files else None


def source_files(module: ModuleType) -> set[Path]:
    """Its own, and those of the modules beside it that it imports, however indirectly."""
    file = getattr(module, "__file__", None)
    if not file:
        return set()
    first = Path(file)
    root = first.parents[module.__name__.count(".") + (first.stem == "__init__")]  # its entry of sys.path
    # Among installed libraries, only its own package is the user's.
    home = root / first.relative_to(root).parts[0] if root.name.endswith("-packages") else root
    found, waiting = {first}, [first]
    while waiting:
        new = {path for path in _imported(waiting.pop(), root) if path.is_relative_to(home)} - found
        found |= new
        waiting += new
    return found


def _imported(source: Path, root: Path) -> Iterator[Path]:
    """The files under `root` that `source` imports, wherever in it and whatever it takes from them."""
    for node in _nodes(source):
        if isinstance(node, ast.Import):
            folder, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = source.parents[node.level - 1] if 0 < node.level <= len(source.parents) else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for name in names:
            if name.startswith(_CALIB):
                continue
            parts = name.split(".")
            for length in range(len(parts) + 1):
                stem = folder.joinpath(*parts[:length])
                files = [stem / "__init__.py", *([stem.with_suffix(".py")] if length else [])]
                yield from filter(Path.is_file, files)


def _nodes(source: Path) -> Iterator[ast.AST]:
    with suppress(SyntaxError, ValueError):  # a compiled module, or one that could never be imported
        yield from ast.walk(ast.parse(source.read_bytes()))
