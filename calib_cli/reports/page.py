"""One HTML page that needs nothing else: the verdict, then tables, plots and settings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import metadata, resources

from ..escaping import html_text
from ..results.result import grouped, run_key
from ..results.series import Series
from .matrix import matrix_tables
from .options import Layout
from .plots import svg
from .plots.catalogue import Plot, overview_plots, setup_plots
from .renaming import Renaming
from .settings import shown_settings
from .tables.choosing import averaged_tables, labelled
from .tables.classes import estimated_shares, weakest_classes
from .tables.html import to_html
from .tables.model import captioned
from .tables.plain import plain_tables
from .verdict import Verdict, headline, headline_of_estimates, ranking_table, verdicts, winners_table

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # so that it can fetch nothing


def page(series: Sequence[Series], layout: Layout, names: Renaming, advance: Callable[[float], None]) -> str:
    judged = verdicts(labelled(series))
    setups = grouped(series, key=lambda one: replace(one.setup, group=""))
    heading, sentences = headline(judged) if judged else headline_of_estimates(series)
    heading = names(heading)
    header = [f'<p class="lead">{html_text(names(sentence))}</p>' for sentence in sentences]
    if len(setups) == 1:
        header.append(f'<p class="note">{html_text(names(next(iter(setups)).title))}</p>')
    body = [
        f"<header><h1>{html_text(heading)}</h1>",
        *header,
        "</header>",
        *_tables(series, judged, layout, names),
        *_plots(labelled(series), judged, layout, names, advance),
        "<h2>Settings</h2>",
        *(_section(names(setup.title), _settings(members), len(setups)) for setup, members in setups.items()),
        f'<footer class="note">Made by calib {metadata.version("calib-cli")}.</footer>',
    ]
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>calib: {html_text(heading)}</title>",
        f"<style>\n{(resources.files(__package__) / 'page.css').read_text('utf-8')}</style>",
        "</head>\n<body><main>",
        *body,
        "</main></body>\n</html>\n",
    ]
    return "\n".join(lines)


def _tables(
    series: Sequence[Series], judged: Sequence[Verdict], layout: Layout, names: Renaming
) -> Iterator[str]:
    if any(verdict.baseline for verdict in judged):
        yield to_html(names.table(ranking_table(judged[0]) if len(judged) == 1 else winners_table(judged)))
    yield "<h2>Tables</h2>"
    runs = grouped((result for one in series for result in one.results), key=run_key)
    results = [result for methods in runs.values() for result in methods]  # rivals side by side
    n_setups = len({replace(one.setup, group="") for one in series})
    tables = []
    if layout.as_in_papers or n_setups > 1 or len(results) > len(series):
        tables += averaged_tables(series, layout)
    if layout.per_state or n_setups == 1:
        tables += plain_tables(results, layout.metric_keys, per_state=layout.per_state)
    yield from map(to_html, captioned([*map(names.table, tables)], layout.caption))
    for setup, rivals in grouped(series, key=lambda one: one.setup).items():
        if shares := estimated_shares(rivals):
            title = shares.title if n_setups == 1 else f"{shares.title}: {setup.title}"
            yield to_html(names.table(replace(shares, title=title)))


def _plots(
    series: Sequence[Series],
    judged: Sequence[Verdict],
    layout: Layout,
    names: Renaming,
    advance: Callable[[float], None],
) -> Iterator[str]:
    yield "<h2>Plots</h2>" if judged else ""
    for plot in overview_plots(series):
        yield f"<h3>{html_text(names(plot.subject))}</h3>{_figure(plot, names)}"
    setups = grouped(series, key=lambda one: one.setup)
    for verdict in judged:
        rivals = sorted(setups[verdict.best.setup], key=lambda one: not one.is_uncalibrated)
        tables = [weakest_classes(rivals)]
        if len(judged) > 1:
            tables.append(ranking_table(verdict))
        if layout.matrix:
            tables += matrix_tables(rivals, layout.metric_keys)
        parts = [_figure(plot, names) for plot in setup_plots(rivals, layout)]
        parts += [to_html(names.table(table)) for table in tables]
        yield _section(names(verdict.best.setup.title), "\n".join(parts), len(judged))
        advance(1 / len(judged))


def _section(title: str, content: str, n_sections: int) -> str:
    """Folded away if there are several."""
    summary = f"<summary>{html_text(title)}</summary>"
    return content if n_sections == 1 else f"<details>{summary}\n{content}\n</details>"


def _figure(plot: Plot, names: Renaming) -> str:
    caption = f"<figcaption>{html_text(plot.caption)}</figcaption>"
    return f"<figure>{caption}{svg.to_html(names.chart(plot.chart))}</figure>"


def _settings(series: Sequence[Series]) -> str:
    results = [result for one in series for result in one.results]
    values: dict[str, dict[str, None]] = {}  # the distinct values of each key, in order
    for result in results:
        given = {
            "files": result.file,
            "scoring": f"{result.protocol.name} protocol, {result.protocol.bins} bins",
            "confidence": result.confidence,
        }
        if result.settings:
            given["method settings"] = result.settings
        for key, value in [*given.items(), *shown_settings(result).items()]:
            values.setdefault(key, {})[value] = None
    items = (
        f"<div><dt>{html_text(key)}</dt><dd>{html_text(', '.join(v))}</dd></div>" for key, v in values.items()
    )
    return f"<dl>{''.join(items)}</dl>"
