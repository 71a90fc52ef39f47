"""The options that commands and functions share, each declared once. `--help` reads them, so no NumPy."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from .errors import InputError, choice
from .layout import ModelOutput

T = TypeVar("T")
ESTIMATE = "estimate"  # a --prior, and the step that it adds to a chain
ANY = "any"  # as --unknown-labels
SET_SCORES = ("lac", "aps", "raps")
RISK = 0.05  # the chance that the bound of --max-error or --min-recall fails
PROTOCOL_BINS = {"incremental": 20, "final": 10, "single": 15}


def flag(default: T, description: str, metavar: str | None = None) -> T:
    """A field `some_name` that becomes `--some-name` in every command that takes its dataclass."""
    return field(default=default, metadata={"help": description, "metavar": metavar})


def dashed(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def listed(text: str) -> list[str]:
    """The items of a flag such as a,b,"c,d"."""
    return next(csv.reader([text], skipinitialspace=True), [])


def joined(items: Sequence[object]) -> str:
    """The text that `listed` takes apart."""
    csv.writer(line := io.StringIO(), lineterminator="").writerow(items)
    return line.getvalue()


def without(items: str | None, others: str | None) -> str | None:
    """One flag's list, less the items of another's."""
    return joined([item for item in listed(items or "") if item not in listed(others or "")]) or None


def as_flag(labels: Any) -> str | None:
    """Labels from Python, one or several, as --unknown-labels would have them."""
    if labels is None or isinstance(labels, str):
        return labels
    return joined(list(labels) if isinstance(labels, Iterable) else [labels])


def flags_of(group: Any) -> list[Field[Any]]:
    """The `flag` fields of a dataclass. Its others are for the program to set."""
    return [option for option in fields(group) if "help" in option.metadata]


def not_for_labels(what: str) -> InputError:
    return InputError(f"{what} is not for multi-label data. Leave it out, or give one label's columns alone.")


@dataclass(frozen=True)
class ReadOptions:
    counts: Path | None = flag(
        None, "Training examples per class: one number a line, or class,count.", "FILE"
    )
    classes_per_state: str | None = flag(None, "New classes in each state (task), such as 10 or 50,10.", "N")
    weight_column: str | None = flag(None, "Sample weights.", "NAME")
    kind: str | None = flag(None, "logits, probabilities, log-probabilities or percentages.", "KIND")
    score_columns: list[str] | None = flag(
        None, "Columns or key: a,b,c or a..c or 'out_*'. Repeat to report several models.", "NAMES"
    )
    label_column: str | None = flag(None, "True labels: a column, a key, or one-hot columns.", "NAME")
    predicted_column: str | None = flag(None, "Predicted labels.", "NAME")
    confidence_column: str | None = flag(None, "Each answer's confidence.", "NAME")
    correct_column: str | None = flag(None, "Whether each answer was right.", "NAME")
    correct_values: str | None = flag(None, "Its values that mean right, such as Correct.", "VALUES")
    split_column: str | None = flag(None, "Each row's split: train, val or test.", "NAME")
    state_column: str | None = flag(None, "Each row's state.", "NAME")
    ignore_columns: str | None = flag(None, "Columns to keep, but give no role.", "NAMES")
    ignore_labels: str | None = flag(None, "Labels that mean unlabelled, such as 255,99.", "VALUES")
    unknown_labels: str | None = flag(None, "Open-set labels, counted as errors: oos,other or any.", "VALUES")
    skip_unscored: bool = flag(False, "Leave out rows with empty scores.")
    class_axis: int | None = flag(None, "The class axis of an array of three or more axes.", "N")
    multi_label: bool = flag(False, "Read as multi-label, even if no row has several labels.")
    label_base: int | None = flag(None, "Whether labels count from 0 or from 1.", "0|1")
    positive_class: str | None = flag(None, "The class that a single score column is for.", "CLASS")
    classes: Path | None = flag(None, "Class names in score order: a file, or a,b,c.", "FILE")
    delimiter: str | None = flag(None, "A text table's separator, such as ';' or tab.", "TEXT")
    encoding: str | None = flag(None, "A text file's encoding, such as shift-jis.", "NAME")
    sheet: str | None = flag(None, "A workbook's sheet.", "NAME")
    expected: ModelOutput | None = None  # what a saved calibrator, or a run that is appended to, knows
    default_split: str = "test"  # of rows whose file names none
    has_foreign_inputs: bool = False  # so that a flag has a use, though a file of calib's own needs none
    keeps_all_columns: bool = False  # the scores, labels and ids too, as they were written
    needs_scores: bool = False  # so that a predicted label and its confidence are read as right or wrong

    def __post_init__(self) -> None:
        for first, second in (
            ("score_columns", "confidence_column"),
            ("correct_column", "label_column"),
            ("correct_column", "predicted_column"),
        ):
            if getattr(self, first) and getattr(self, second):
                raise InputError(f"{dashed(first)} and {dashed(second)} exclude each other. Give one.")
        if both := sorted({*listed(self.ignore_labels or "")} & {*listed(self.unknown_labels or "")}):
            raise InputError(f"--ignore-labels and --unknown-labels both name '{both[0]}'. Give it to one.")
        if self.correct_values is not None and self.correct_column is None:
            raise InputError("--correct-values needs --correct-column, the column that has those grades.")

    @property
    def score_flag(self) -> str | None:
        """What names the one model's scores."""
        if len(self.score_columns or ()) > 1:
            raise InputError("only `calib report` takes several models. Give --score-columns once.")
        return self.score_columns[0] if self.score_columns else self.confidence_column

    @property
    def label_flag(self) -> str | None:
        return self.label_column or self.correct_column

    @property
    def files(self) -> tuple[Path | None, ...]:
        """The inputs that these options name."""
        return self.counts, self.classes

    @property
    def expected_classes(self) -> Sequence[str]:
        """In the order of the model's columns, if a saved calibrator knows that."""
        return self.expected.class_names if self.expected and self.expected.layout.order_is_known else ()

    def check_suits_labels(self) -> None:
        """Refuse what means nothing for multi-label data."""
        for name in ("counts", "classes_per_state", "unknown_labels", "label_base", "positive_class"):
            if getattr(self, name) is not None:
                raise not_for_labels(dashed(name))

    def about_foreign_files(self) -> list[str]:
        """The flags that were given and that a file which calib wrote has no use for."""
        given = [
            option.name for option in flags_of(self) if getattr(self, option.name) not in (option.default, [])
        ]
        for_any_file = "counts", "classes_per_state", "weight_column", "unknown_labels"
        return [dashed(name) for name in given if name not in for_any_file]


@dataclass(frozen=True)
class FileSets:
    """Each field lists the files of one role, a file or a pattern for each state."""

    logits: list[str] | None = flag(None, "Scores of the test rows.", "FILE")
    labels: list[str] | None = flag(None, "Their labels.", "FILE")
    features: list[str] | None = flag(None, "Features of the test rows.", "FILE")
    val_logits: list[str] | None = flag(None, "Scores of the validation rows, to fit on.", "FILE")
    val_labels: list[str] | None = flag(None, "Their labels.", "FILE")
    val_features: list[str] | None = flag(None, "Features of the validation rows.", "FILE")
    train_logits: list[str] | None = flag(None, "Scores of the training rows.", "FILE")
    train_labels: list[str] | None = flag(None, "Their labels.", "FILE")
    train_features: list[str] | None = flag(None, "Their features.", "FILE")


@dataclass(frozen=True)
class FitOptions:
    set: list[str] | None = flag(
        None, "A method's setting, such as vs.ridge=0. May be repeated.", "METHOD.KEY=VALUE"
    )
    rc: bool = flag(False, "Add +rc (Replayed Calibration) to every method.")
    rc_fraction: float | None = flag(
        None, "Share of earlier validation rows that +rc replays; by default 0.4.", "F"
    )
    rc_size: int | None = flag(None, "Most rows that +rc replays, in all.", "N")
    prior: str | None = flag(
        None, "Class priors in deployment: uniform, val, a file, or estimate (label shift).", "PRIOR"
    )
    per: list[str] | None = flag(
        None, "Calibrate, and keep each guarantee, per group of this column. May be repeated.", "COLUMN"
    )
    holdout: float | None = flag(None, "Hold out this share of the test rows to fit on.", "F")
    seed: int = flag(0, "Seeds --holdout, +rc, cross-validation and the bootstrap.", "N")
    settings: tuple[tuple[str, object], ...] = ()  # as `set`, from Python, where a value need not be text

    def __post_init__(self) -> None:
        if self.rc_fraction is not None and not 0 <= self.rc_fraction <= 1:
            raise InputError(f"--rc-fraction must be from 0 to 1, not {self.rc_fraction}.")
        if self.rc_size is not None and self.rc_size < 0:
            raise InputError(f"--rc-size cannot be negative, but is {self.rc_size}.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise InputError(f"--holdout must lie between 0 and 1, such as 0.2, not {self.holdout}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")

    @property
    def estimates_prior(self) -> bool:
        return self.prior == ESTIMATE


def rows_for_coverage(coverage: float) -> int:
    """The fewest whose highest score is a cut at that level."""
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def rows_for_bound(max_error: float, risk: float = RISK) -> int:
    """The fewest that vouch for `max_error`, which they do when not one of them is wrong."""
    return math.ceil(math.log(risk) / math.log1p(-max_error))


@dataclass(frozen=True)
class DecisionOptions:
    coverage: float | None = flag(
        None, "Conformal prediction: sets that hold the true class this often, such as 0.9.", "LEVEL"
    )
    set_score: str | None = flag(None, "The conformal score: lac (the default), aps or raps.", "NAME")
    class_cuts: bool = flag(False, "Class-conditional (Mondrian) coverage, for classes with enough rows.")
    max_error: float | None = flag(
        None, "Selective prediction: abstain to keep the error below this, such as 0.05.", "RATE"
    )
    accept_class: str | None = flag(None, "Let --max-error accept only this class.", "CLASS")
    costs: Path | None = flag(
        None, "Choose the cheapest action: a row per true class, a column per action.", "FILE"
    )
    false_alarms: float | None = flag(
        None, "Open-set recognition: flag unknown classes, and at most this share of known rows.", "RATE"
    )
    min_recall: float | None = flag(None, "Flag at least this share of the positives, such as 0.95.", "LEVEL")

    def __post_init__(self) -> None:
        for name, value, example in (
            ("min-recall", self.min_recall, 0.95),
            ("coverage", self.coverage, 0.9),
            ("max-error", self.max_error, 0.05),
            ("false-alarms", self.false_alarms, 0.05),
        ):
            if value is not None and not 0 < value < 1:
                raise InputError(
                    f"--{name} must lie between 0 and 1, such as {example} for {example:.0%}, not {value:g}."
                )
        if self.set_score is not None:
            choice("set score", self.set_score, SET_SCORES)
        if self.coverage is None and (self.set_score or self.class_cuts):
            given = "--set-score" if self.set_score else "--class-cuts"
            raise InputError(f"{given} shapes prediction sets. Ask for those too, as in --coverage 0.9.")
        if self.max_error is None and self.accept_class is not None:
            raise InputError("--accept-class needs a bound. For 99% precision, add --max-error 0.01.")

    @property
    def rows_needed(self) -> int:
        """The fewest labelled rows that can vouch for the rules asked for; 0 if none needs any."""
        for_sets = 0 if self.coverage is None else max(1, rows_for_coverage(self.coverage))
        for_flags = 0 if self.false_alarms is None else max(1, rows_for_coverage(1 - self.false_alarms))
        for_recall = 0 if self.min_recall is None else rows_for_bound(1 - self.min_recall)
        return max(
            for_sets, for_flags, for_recall, 0 if self.max_error is None else rows_for_bound(self.max_error)
        )


@dataclass(frozen=True)
class ScoreOptions:
    protocol: str | None = flag(
        None, "Summary over states: incremental, final or single; by default the run's.", "NAME"
    )
    bins: int | None = flag(None, "ECE bins; by default 15, or 20 if incremental and 10 if final.", "N")
    confidence: str = flag("normalised", "normalised, or paper for Aggarwal et al.'s second softmax.", "KIND")
    positive: str | None = flag(None, "The positive class; of two, by default the second.", "NAME")
    by: list[str] | None = flag(
        None, "A result per value of a column, or per period: date:month. May be repeated.", "COLUMN"
    )
    metrics: tuple[str, ...] = ()  # keys of those to measure beyond the usual, or "all"
    brief: bool = False  # costly metrics that neither a table shows nor `metrics` names may be left out
    matrix: bool = False

    def __post_init__(self) -> None:
        if self.protocol is not None:
            choice("protocol", self.protocol, PROTOCOL_BINS)
        choice("confidence", self.confidence, ["normalised", "paper"])
