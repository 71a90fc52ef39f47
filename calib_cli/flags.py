"""Dataclass fields that the command line offers as flags, so that each option is declared once."""

from dataclasses import field
from typing import TypeVar

T = TypeVar("T")


def flag(default: T, description: str, metavar: str | None = None) -> T:
    """A field `some_name` that becomes `--some-name` in every command that takes its dataclass."""
    return field(default=default, metadata={"help": description, "metavar": metavar})
