"""The plots that some results allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...errors import InputError
from ...results.result import grouped
from ...results.series import Series
from ..matrix import matrix_metrics, matrix_of
from ..options import Layout
from ..tables.model import MARK
from . import model
from .model import Chart
from .reliability import binned_chart, positive_chart, risk_chart, smooth_chart
from .scatter import class_size_chart, groups_chart, trade_off_chart
from .states import detection_chart, heat_map, learners_chart, methods_chart, old_and_new_chart

CAPTIONS = {
    "reliability": "Reliability over all test rows",
    "smooth-reliability": "Smoothed reliability over all test rows",
    "states": "Accuracy and ECE in each state",
    "unknown": "Detection of rows of classes that have not arrived, in each state",
    "learners": "Accuracy and ECE in each state, for each learner and method",
    "groups": "Each group of rows, with its size and 95% intervals",
    "matrix-accuracy": "Accuracy in each state, on the test rows of each origin",
    "matrix-ece": "ECE in each state, on the test rows of each origin",
    "logits": "Mean logit of the true class, for old and new classes",
    "scores": "Mean probability of the true class, for old and new classes",
    "class-size": "Each class's accuracy against its training examples on arrival",
    "risk-coverage": "Errors among the most confident rows; lower is better",
    "accuracy-ece": "Accuracy against ECE; the upper left is best",
}
_NEEDS = {  # unless it is several states
    "learners": "runs of several learners on one data set",
    "unknown": "several states, and rows of classes that have yet to arrive",
    "groups": "by=, to make the groups",
    "class-size": "the classes' training counts, and no positive class",
    "accuracy-ece": "two methods or more",
    "logits": "the raw logits of a run with old and new classes",
    "scores": "a run with old and new classes",
}
_OF_LAST_STATE = ("reliability", "smooth-reliability", "class-size", "risk-coverage")


@dataclass(frozen=True)
class Plot:
    name: str
    subject: str
    chart: Chart
    has_states: bool = True

    @property
    def caption(self) -> str:
        return CAPTIONS[self.name] + self._when

    @property
    def title(self) -> str:
        """For a plot that stands without its caption."""
        return (self.subject + self._when).strip()

    @property
    def _when(self) -> str:
        return " (last state)" if self.has_states and self.name in _OF_LAST_STATE else ""


def all_plots(series: Sequence[Series], layout: Layout) -> list[Plot]:
    setups = grouped(series, key=lambda one: one.setup).values()
    return [*(plot for rivals in setups for plot in setup_plots(rivals, layout)), *overview_plots(series)]


def one_plot(name: str, series: Sequence[Series], layout: Layout) -> Plot:
    """With the panels of all the set-ups, each under its title."""
    plots = [plot for plot in all_plots(series, layout) if plot.name == name]
    if not plots:
        needs = _NEEDS.get(name, "a run of several states") if series else "labelled test rows"
        raise InputError(f"the plot '{name}' needs {needs}.")
    if len(plots) == 1:
        return plots[0]
    legend = list(dict.fromkeys(entry for plot in plots for entry in plot.chart.legend))
    samples = [look for look, _ in legend if look != model.WORDS]
    if len(set(samples)) < len(samples):
        raise InputError(f"the plots '{name}' of these files cannot share a legend. Draw one file at a time.")
    panels = [
        replace(panel, title=f"{plot.subject}\n{panel.title}".strip())
        for plot in plots
        for panel in plot.chart.panels
    ]
    if len({panel.strip is None for panel in panels}) > 1:
        raise InputError("only some of these files have a positive class. Draw one file at a time.")
    return Plot(name, "", Chart(panels, legend, plots[0].chart.size), has_states=False)


def setup_plots(rivals: Sequence[Series], layout: Layout) -> list[Plot]:
    """Of one set-up's methods."""
    rivals = _marked(rivals)
    first = rivals[0].results[0]
    has_states = len(first.states) > 1
    charts = {
        "reliability": (binned_chart if first.positive is None else positive_chart)(rivals),
        "smooth-reliability": smooth_chart(rivals),
    }
    if has_states:
        charts["states"] = methods_chart(rivals)
        charts["unknown"] = detection_chart(rivals)
        charts["logits"] = old_and_new_chart([one for one in rivals if one.is_uncalibrated], "logit")
        charts["scores"] = old_and_new_chart(rivals, "probability")
    if layout.matrix:
        for key in matrix_metrics(layout.metric_keys):
            charts[f"matrix-{key}"] = heat_map([matrix_of(one, key) for one in rivals])
    if first.positive is None:
        charts["class-size"] = class_size_chart(rivals)
    charts["risk-coverage"] = risk_chart(rivals)
    charts["accuracy-ece"] = trade_off_chart(rivals)
    title = rivals[0].setup.title
    return [Plot(name, title, _explained(chart), has_states) for name, chart in charts.items() if chart]


def overview_plots(series: Sequence[Series]) -> Iterator[Plot]:
    """Wherever several learners met the same data, and wherever the rows were split into groups."""
    stepwise = [one for one in series if one.setup.dataset and len(one.results[0].states) > 1]
    learners = list(grouped(stepwise, key=lambda one: one.setup.model))
    for scenario, members in _scenarios(stepwise):
        if len({one.setup for one in members}) > 1:
            yield Plot("learners", scenario, learners_chart(members, learners))
    in_groups = [one for one in series if one.setup.group]
    for setup, groups in grouped(in_groups, key=lambda one: replace(one.setup, group="")).items():
        yield Plot("groups", setup.title, _explained(groups_chart(_marked(groups))))


def _marked(series: Sequence[Series]) -> list[Series]:
    """All of a method's series alike, so that it stays one entry of a legend."""
    beyond = {one.method for one in series if one.beyond_budget}
    return [replace(one, method=one.method + MARK) if one.method in beyond else one for one in series]


def _explained(chart: Chart) -> Chart:
    """With the meaning of the budget's mark in its legend, if it shows one."""
    texts = [panel.title for panel in chart.panels] + [label for _, label in chart.legend]
    if not any(MARK in text for text in texts):
        return chart
    return replace(chart, legend=[*chart.legend, (model.WORDS, f"{MARK} beyond the memory budget")])


def _scenarios(series: Sequence[Series]) -> Iterator[tuple[str, list[Series]]]:
    """Those on the same data with the same memory. A learner without memory joins each memory's."""
    data = grouped(series, key=lambda one: replace(one.setup, learner="", variant="", memory=""))
    for setup, members in data.items():
        sizes = grouped(members, key=lambda one: one.setup.memory)
        without = sizes.pop("0", []) if len(sizes) > 1 else []
        for memory, alike in sizes.items():
            yield replace(setup, memory=memory).title, alike + without
