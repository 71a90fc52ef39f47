"""Finding a class by its registered name, or as `module:Class`."""

import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from .errors import InputError, unknown

T = TypeVar("T")


def resolve(kind: str, name: str, registry: Mapping[str, type[T]], base: type) -> type[T]:
    """The class that `name` stands for. Pass only names that the user gave: this may import a module."""
    if name in registry:
        return registry[name]
    module_name, colon, class_name = name.partition(":")
    if not colon:
        raise unknown(kind, name, registry)
    if not all(part.isidentifier() for part in [*module_name.split("."), class_name]):
        raise InputError(f"{kind} '{name}' is not of the form module:Class, such as my_package.ideas:Mine.")
    found: type[T] | None = getattr(import_users_module(module_name), class_name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"{kind} '{name}': {module_name} must define a class {class_name} "
            f"that derives from {base.__module__}.{base.__name__}."
        )
    return found


def import_users_module(name: str) -> ModuleType:
    # Unlike `python script.py`, a console script does not search the working folder.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return import_module(name)
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot import the module '{name}': {error}. Put it in the working folder or on PYTHONPATH."
        ) from error
