"""What a user can say about an input file. Imports nothing heavy, since `--help` reads it."""

from dataclasses import dataclass
from pathlib import Path

from ..flags import flag


@dataclass(frozen=True)
class ReadOptions:
    counts: Path | None = flag(None, "Training examples a class: one number a line, or class,count.", "FILE")
    classes_per_state: str | None = flag(None, "Classes that each state brings, such as 10 or 50,10.", "N")
