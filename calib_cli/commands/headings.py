"""The headings under which `--help` and the reference list the flags of a long command."""

from collections.abc import Iterable, Mapping
from typing import Any

from typer.core import TyperCommand

EVERYDAY, OTHER = "Options", "Other options"

# Each command's own headings, which come first. One that is not here is short enough for one list.
LONG_COMMANDS = {
    "train": {
        EVERYDAY: "dataset learner network preset states memory epochs seed out config set dry-run",
        "Data": "data-dir download input-column label-column max-classes image-size shrink skip-unreadable",
        "Class-incremental protocol": "memory-per-class class-order imbalance blur domains",
        "Optimisation": "freeze lr batch-size first-epochs first-lr",
        "Calibration during training": "calibrate keep-calibrator entropy",
        "Outputs": "features keep-weights score-future",
        "Hardware": "device amp compile deterministic workers processes",
    },
    "import": {
        EVERYDAY: "out logits labels val-logits val-labels",
        "Runs": "run append states class-order prior",
        "Features and training rows": "features val-features train-logits train-labels train-features",
    },
    "apply": {EVERYDAY: "method out keep holdout"},
    "report": {
        EVERYDAY: "methods holdout metrics by intervals per-state html plots format",
        "Plots": "diagram plot-format plot-size no-plot-title",
        "Means over seeds": "tables published rows columns best matrix",
    },
    "compare": {EVERYDAY: "methods metrics holdout format paper-test"},
    "fit": {EVERYDAY: "out method coverage max-error state"},
    "export": {EVERYDAY: "calibrator import method what with out format split state"},
    "inspect": {EVERYDAY: "format"},
}
SHARED = {
    "Fitting": "holdout prior per set seed rc rc-fraction rc-size",
    "Saved calibrators": "calibrator import",
    "Decision rules": "coverage set-score class-cuts max-error accept-class min-recall false-alarms costs",
    "Measuring": "by positive bins protocol confidence",
    "Gates": "gate max-ece min-accuracy",
    "Presentation": "format rename caption label table-width",
    "Columns": (
        "score-columns label-column split-column weight-column state-column predicted-column "
        "confidence-column correct-column correct-values ignore-columns"
    ),
    "Classes": (
        "classes positive-class multi-label unknown-labels ignore-labels label-base counts classes-per-state"
    ),
    "Reading": "kind class-axis skip-unscored delimiter encoding sheet",
    "States": "state",
    "Cluster": "scheduler",
}


def by_heading(options: Iterable[Any], headings: Mapping[str, str]) -> dict[str, list[Any]]:
    """Each option under the first heading that names it, in the order of the table."""
    left = {option.opts[0].removeprefix("--"): option for option in options}
    sections = {
        heading: [left.pop(name) for name in names.split() if name in left]
        for heading, names in headings.items()
    }
    return {heading: own for heading, own in (sections | {OTHER: [*left.values()]}).items() if own}


class GroupedHelp(TyperCommand):
    """Typer groups flags only with rich, which takes as long to import as all the rest of `--help`."""

    def sections(self) -> dict[str, list[Any]]:
        """Its own options, by heading."""
        options = [parameter for parameter in self.params if parameter.param_type_name == "option"]
        if self.name not in LONG_COMMANDS:
            return {EVERYDAY: options}
        return by_heading(options, LONG_COMMANDS[self.name] | SHARED)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [parameter for parameter in self.params if parameter.param_type_name == "argument"]
        sections: dict[str, list[Any]] = {"Arguments": arguments, **self.sections()}
        sections[EVERYDAY].append(self.get_help_option(ctx))
        for heading, parameters in sections.items():
            if parameters:
                with formatter.section(heading):
                    formatter.write_dl([parameter.get_help_record(ctx) for parameter in parameters])
