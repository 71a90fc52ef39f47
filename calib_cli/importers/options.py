"""What a user can say about input files. Imports nothing heavy, since `--help` reads it."""

from dataclasses import dataclass
from pathlib import Path

from ..flags import flag


@dataclass(frozen=True)
class ReadOptions:
    counts: Path | None = flag(None, "Training examples a class: one number a line, or class,count.", "FILE")
    classes_per_state: str | None = flag(None, "Classes that each state brings, such as 10 or 50,10.", "N")
    kind: str | None = flag(None, "What the scores are: logits, probabilities or log-probabilities.", "KIND")
    label_column: str | None = flag(None, "The column or key of the true labels.", "NAME")
    score_columns: str | None = flag(None, "The scores' columns or key, such as a,b,c or 'out_*'.", "NAMES")
    label_base: int | None = flag(None, "Whether labels count from 0 or from 1.", "0|1")
    classes: Path | None = flag(None, "Class names in the order of the scores, one a line.", "FILE")

    @property
    def files(self) -> tuple[Path | None, ...]:
        """The inputs that these options name."""
        return self.counts, self.classes

    def about_foreign_files(self) -> list[str]:
        """The flags that were given and that a file which calib wrote has no use for."""
        settings = ("kind", "label_column", "score_columns", "label_base", "classes")
        return ["--" + name.replace("_", "-") for name in settings if getattr(self, name) is not None]


@dataclass(frozen=True)
class FileSets:
    """Each field lists the files of one role, a file or a pattern for each state."""

    logits: list[str] | None = flag(None, "Scores of the test rows.", "FILE")
    labels: list[str] | None = flag(None, "Their labels.", "FILE")
    features: list[str] | None = flag(None, "Their features.", "FILE")
    val_logits: list[str] | None = flag(None, "Scores of the validation rows, which methods fit on.", "FILE")
    val_labels: list[str] | None = flag(None, "Their labels.", "FILE")
    val_features: list[str] | None = flag(None, "Their features.", "FILE")
    train_logits: list[str] | None = flag(None, "Scores of the training rows.", "FILE")
    train_labels: list[str] | None = flag(None, "Their labels.", "FILE")
    train_features: list[str] | None = flag(None, "Their features.", "FILE")
