"""What a user can say about output. Imports nothing heavy, since `--help` reads it."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, choice
from ..options import flag

FORMATS = ("table", "json", "csv", "markdown", "latex")
PLOT_FORMATS = ("png", "svg", "pdf")
_INCHES = (2, 30)  # of a plot or a table: below, its labels leave no room


def names_in(text: str | None) -> list[str]:
    """Of a list of settings or metrics, which may be spelt as their flags are."""
    return (text or "").lower().replace("-", "_").replace(",", " ").split()


@dataclass(frozen=True)
class Presentation:
    """The flags that `report` and `compare` share."""

    format: str = flag("table", "table, json, csv, markdown or latex.", "FORMAT")
    rename: list[str] | None = flag(
        None, "Show a method, learner or other label under another name. May be repeated.", "OLD=NEW"
    )
    caption: str | None = flag(None, "The table's caption, in place of calib's title and sentences.", "TEXT")
    label: str | None = flag(None, "The table's \\label in LaTeX, such as tab:main.", "KEY")
    table_width: float | None = flag(
        None, "Your LaTeX page's \\textwidth, such as 6.8; by default an article's 4.8.", "INCHES"
    )

    def __post_init__(self) -> None:
        choice("format", self.format, FORMATS)
        if self.caption is not None and self.is_data:
            raise InputError(
                f"{self.format} has no place for --caption. Leave it out, or use --format latex."
            )
        for name, value in (("--label", self.label), ("--table-width", self.table_width)):
            if value is not None and self.format != "latex":
                raise InputError(f"{name} is for LaTeX. Add --format latex.")
        if self.label is not None and not re.fullmatch(r"[\w:.+/-]+", self.label, re.ASCII):
            raise InputError(f"--label takes letters, digits and :._+/-, as in tab:main, not '{self.label}'.")
        if self.table_width is not None and not _INCHES[0] <= self.table_width <= _INCHES[1]:
            raise InputError(f"--table-width takes inches, such as 6.8, not {self.table_width:g}.")

    @property
    def is_data(self) -> bool:
        return self.format in ("json", "csv")


@dataclass(frozen=True)
class Layout(Presentation):
    metrics: str | None = flag(None, "Which to show, such as last_accuracy,ece,forgetting, or all.", "KEYS")
    tables: bool = flag(False, "Accuracy and ECE in the layout of the run's paper, averaged over seeds.")
    published: bool = flag(False, "The papers' own figures beside yours. Implies --tables.")
    rows: str | None = flag(None, "Settings that label one table's rows, such as learner,method.", "NAMES")
    columns: str | None = flag(None, "Settings that head its columns, such as dataset.", "NAMES")
    best: str | None = flag(None, "Mark its best within each learner (any settings), overall or none.", "HOW")
    matrix: bool = flag(False, "Accuracy and ECE for each state and origin; with --plots, heat maps.")
    per_state: bool = flag(False, "One row for each state.")
    intervals: bool = flag(False, "95% bootstrap intervals, and the ECE of a perfectly calibrated model.")
    diagram: bool = flag(False, "Reliability diagrams in the terminal.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.diagram and self.format != "table":
            raise InputError(f"--diagram draws in the terminal, not in {self.format}. Use --plots DIR.")
        if self.published and self.per_state and self.is_data:
            raise InputError("the papers give no figures by state. Leave out --published or --per-state.")
        if self.published and self.is_shaped:
            raise InputError("--published keeps the papers' layouts. Leave out --rows, --columns and --best.")
        if self.published and self.matrix and self.is_data:
            raise InputError("the papers give no figures by origin. Leave out --published or --matrix.")
        if twice := [name for name in self.settings if self.settings.count(name) > 1]:
            raise InputError(f"'{twice[0]}' stands twice in --rows and --columns. Give it one place.")

    @property
    def metric_keys(self) -> tuple[str, ...]:
        """Empty for the usual ones."""
        return tuple(dict.fromkeys(names_in(self.metrics)))

    @property
    def settings(self) -> list[str]:
        """Those that the rows and the columns name."""
        return names_in(self.rows) + names_in(self.columns)

    @property
    def is_shaped(self) -> bool:
        return any(given is not None for given in (self.rows, self.columns, self.best))

    @property
    def as_in_papers(self) -> bool:
        """Whether seeds are averaged."""
        return self.tables or self.published or self.is_shaped

    @property
    def sets_out_methods(self) -> bool:
        """Whether it has a place for a paper's methods. Rows of learners alone ask for none."""
        return self.as_in_papers and (self.rows is None or "method" in self.settings)


@dataclass(frozen=True)
class Pictures:
    html: Path | None = flag(None, "Also write one self-contained page: verdict, tables and plots.", "FILE")
    plots: Path | None = flag(None, "Also write plots into this folder.", "DIR")
    plot_format: str = flag("png", "Of --plots: png, svg or pdf.", "FORMAT")
    plot_size: str | None = flag(None, "Of --plots, in inches: a width such as 3.3, or 6.8x2.6.", "SIZE")
    no_plot_title: bool = flag(False, "Leave out the titles of --plots, where a paper has captions.")

    def __post_init__(self) -> None:
        choice("plot format", self.plot_format, PLOT_FORMATS)
        if not all(_INCHES[0] <= side <= _INCHES[1] for side in self.inches):
            raise self._wrong_size()
        if self.plots is None and (self.plot_size is not None or self.no_plot_title):
            raise InputError("--plot-size and --no-plot-title are for --plots. Add --plots DIR.")
        if self.plots is not None and self.plots.exists() and not self.plots.is_dir():
            raise InputError(f"{self.plots} is a file, but --plots takes a folder. Choose another name.")
        if self.html is not None and (self.html.is_dir() or str(self.html) == "-"):
            raise InputError(f"--html takes the name of a file, such as report.html, not '{self.html}'.")
        if self.html is not None and self.html.suffix == ".parquet":
            raise InputError(f"--html would write over {self.html}. Give it a name such as report.html.")

    @property
    def are_wanted(self) -> bool:
        return self.html is not None or self.plots is not None

    @property
    def inches(self) -> tuple[float, ...]:
        """The width and the height of a plot, as far as they were given."""
        sides = [] if self.plot_size is None else re.split("[xX×]", self.plot_size, maxsplit=1)  # noqa: RUF001
        try:
            return tuple(float(side.strip().removesuffix("in")) for side in sides)
        except ValueError:
            raise self._wrong_size() from None

    def _wrong_size(self) -> InputError:
        return InputError(
            f"--plot-size takes a width, or WIDTHxHEIGHT, of {_INCHES[0]} to {_INCHES[1]} inches, "
            f"such as 3.3 or 6.8x2.6, not '{self.plot_size}'."
        )
