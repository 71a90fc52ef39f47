"""Writing the files that a report can leave: a folder of plots, and a page."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..notices import counted, note, warn
from ..results.series import Series
from ..store.atomic import atomic_write
from ..store.remote import shown
from .options import Layout, Pictures
from .page import page
from .plots.catalogue import Plot, all_plots
from .progress import progress
from .renaming import Renaming
from .tables.choosing import labelled

_LONGEST_PREFIX = 60  # characters of up to 3 bytes, within the 255 bytes of a file's name


def write_pictures(series: Sequence[Series], pictures: Pictures, layout: Layout, names: Renaming) -> None:
    """Nothing, if a name that was to be renamed is neither in them nor in what `names` has met before."""
    plots = all_plots(labelled(series), layout) if pictures.plots is not None else []
    stems = _stems(plots, prefixed=len({one.setup for one in labelled(series)}) > 1)
    renamed = [replace(plot, subject=names(plot.subject), chart=names.chart(plot.chart)) for plot in plots]
    if pictures.html is not None:
        with progress("Drawing the page") as advance:
            text = page(series, layout, names, advance)
    names.check()
    if pictures.plots is not None:
        _write_plots(dict(zip(stems, renamed, strict=True)), pictures.plots, pictures)
    if pictures.html is not None:
        with atomic_write(pictures.html) as file:
            file.write(text.encode())
        note(f"Wrote {shown(pictures.html)}.")


def _write_plots(plots: Mapping[str, Plot], folder: Path, pictures: Pictures) -> None:
    from .plots.figure import NoRoomError, plot_style, to_bytes, to_figure  # a page does not need them

    if not plots:
        warn("wrote no plots: each of them needs labelled test rows.")
        return
    written = 0
    with plot_style(), progress("Drawing") as advance:
        for stem, plot in plots.items():
            title = "" if pictures.no_plot_title else plot.title
            path = folder / f"{stem}.{pictures.plot_format}"
            try:
                content = to_bytes(to_figure(plot.chart, title, pictures.inches), pictures.plot_format)
            except NoRoomError:
                warn(f"left out {shown(path)}: its panels do not fit. Give --plot-size a width alone.")
                continue
            with atomic_write(path) as file:
                file.write(content)
            written += 1
            advance(1 / len(plots))
    note(f"Wrote {counted(written, 'plot')} to {shown(folder)}.")


def _stems(plots: Sequence[Plot], *, prefixed: bool) -> Iterator[str]:
    """Safe and distinct file names, whatever the runs are called."""
    uses: Counter[str] = Counter()
    for plot in plots:
        prefix = re.sub(r"[\W_]+", "-", plot.subject.lower())[-_LONGEST_PREFIX:].strip("-")
        stem = f"{prefix}.{plot.name}" if prefixed and prefix else plot.name
        uses[stem] += 1
        yield stem if uses[stem] == 1 else f"{stem}.{uses[stem]}"
