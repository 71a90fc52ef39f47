"""What a calibration shows of itself when printed, and in a notebook."""

import html
import textwrap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..calibrators.registry import CALIBRATORS
from ..notices import counted, printable, some
from ..options import ESTIMATE
from .groups import PER

if TYPE_CHECKING:
    from .calibration import Calibration

_WIDTH = 100
_LEAST_GAIN, _LEAST_SHARE = 0.0005, 0.1  # of the largest gain, for a correction to be named


def as_text(calibration: "Calibration") -> str:
    rows = _rows(calibration)
    width = max(len(heading) for heading, _ in rows) + 4
    lines = [
        textwrap.fill(text, _WIDTH, initial_indent=f"  {heading}".ljust(width), subsequent_indent=" " * width)
        for heading, text in rows
    ]
    return "\n".join([f"Calibration: {printable(calibration.method)}", *lines])


def as_html(calibration: "Calibration") -> str:
    left = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {left}>{html.escape(heading)}</th><td {left}>{html.escape(text)}</td></tr>"
        for heading, text in [("Calibration", printable(calibration.method)), *_rows(calibration)]
    )
    # Without these classes, a notebook sets whatever stands between two dollar signs as a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'


def corrections(details: Mapping[str, Any]) -> list[str]:
    """A step's temperature, and the NLL that auto's main corrections gained on its rows."""
    parts = []
    if isinstance(temperature := details.get("temperature"), float):
        parts.append(f"T = {temperature:.5g}")
    if isinstance(gains := details.get("gains"), dict):
        largest = sorted(gains, key=gains.__getitem__, reverse=True)
        least = max([_LEAST_GAIN, *(_LEAST_SHARE * gain for gain in gains.values())])
        named = [f"{name} (NLL {-gains[name]:.3f})" for name in largest if gains[name] >= least]
        parts.append(f"corrected {', '.join(named) or 'next to nothing'}")
    return parts


def _rows(calibration: "Calibration") -> list[tuple[str, str]]:
    rows = [("Input", _input(calibration))]
    rows += [(step["name"], _step(step, calibration)) for step in calibration.diagnostics]
    if calibration.drift:
        rows.append(("Label shift", calibration.drift.describe(calibration.class_names)))
    rules = list(_rules(calibration)) or ["None."]
    rows += [("" if number else "Rules", sentence) for number, sentence in enumerate(rules)]
    return [(printable(heading), printable(text)) for heading, text in rows]


def _input(calibration: "Calibration") -> str:
    names = calibration.label_names or calibration.class_names
    kinds = (
        counted(len(names), "label") if calibration.label_names else counted(len(names), "class", "classes")
    )
    features = f", and {counted(calibration.n_features, 'feature')}" if calibration.n_features else ""
    return f"{calibration.input_kind.capitalize()} of {kinds} ({some(names)}){features}."


def _step(step: Mapping[str, Any], calibration: "Calibration") -> str:
    sentences = []
    if (kind := CALIBRATORS.get(step["name"])) and "gains" not in step["details"]:  # which say more
        sentences.append((kind.__doc__ or "").partition("\n")[0])
    elif step["name"] == PER and calibration.groups:
        sentences.append(f"A correction for each {', '.join(calibration.groups.columns) or 'label'}.")
    elif step["name"] == ESTIMATE:
        sentences.append("A correction for the class priors that were estimated from unlabelled rows.")
    if step["rows"]:
        loss = (
            [f"loss {step['loss_before']:.4g} -> {step['loss_after']:.4g}"] if step.get("loss_before") else []
        )
        rows = counted(step["rows"], "score" if calibration.label_names else "row")
        sentences.append("; ".join([f"Fitted on {rows}", *loss, *corrections(step["details"])]) + ".")
    if not step.get("converged", True):
        sentences.append("It did not converge.")
    return " ".join(sentences) or "It was fitted on no rows."


def _rules(calibration: "Calibration") -> Iterator[str]:
    """`Rules.describe` passes over a rule that could keep its guarantee only by deciding nothing."""
    rules, tables = calibration.rules, calibration.rules.by_group or {}
    yield from rules.describe(calibration.class_names, "label" if calibration.label_names else "group")
    if rules.abstention and np.min(tables.get("abstention", rules.abstention.threshold)) == np.inf:
        yield "No row is accepted, since no threshold is known to keep the bound on the error."
    if rules.recall and np.max(tables.get("recall", rules.recall.threshold)) == 0:
        yield "Every row is flagged, since no threshold is known to keep the bound on the recall."
    if rules.novelty and rules.novelty.p_values[0] > rules.novelty.false_alarms:
        yield "No row is flagged as unknown, since no threshold is known to keep the bound on false alarms."
