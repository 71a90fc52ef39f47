"""`--rename`: the user's names in place of calib's, once results are ordered, ranked and laid out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import InputError, unknown
from ..metrics.registry import METRICS
from ..results.series import Series
from .records import Record
from .tables.model import MARK, Column, ResultTable, capitalised

if TYPE_CHECKING:
    from .plots.model import Axis, Chart

# A method, learner or data set is found within any text, and a step within its chain. Any other label, such
# as "rows", may be a word of a sentence too, and so must stand alone.
_AS_WORDS = rf"(?:(?<![^\s(+])|(?<=loop:)){{}}(?=$|[\s,;)+{MARK}]|[.:](?:\s|$))"
_ALONE = rf"(?:^|(?<=[,:] )){{}}(?=$|[,:] | \(|{MARK})"
_NAMING_KEYS = ("method", "method_a", "method_b", "learner", "variant", "dataset", "group")


class Renaming:
    """Remembers which names it has met, so that `check` can refuse one that matches nothing."""

    def __init__(self, given: Iterable[str] | Mapping[str, str] | None, series: Sequence[Series]) -> None:
        subjects = {name for one in series for name in _subjects(one) if name}
        pairs = given.items() if isinstance(given, Mapping) else [_pair(t, subjects) for t in given or ()]
        self._new: dict[str, tuple[str, str]] = {}  # for each spelling: the name as given, and its new one
        self._unused: list[str] = []
        self._met: dict[str, None] = {}  # the labels, for an error to list
        self._subjects = sorted(subjects)
        for old, new in ((str(old), str(new)) for old, new in pairs):
            if old in self._unused:
                raise InputError(f"--rename has '{old}' twice. Give it one new name.")
            self._unused.append(old)
            spellings = {old: new}
            if old in METRICS:
                spellings |= dict.fromkeys([METRICS[old].label, capitalised(METRICS[old].label)], new)
            for result in (one.results[0] for one in series if one.results[0].group == old):
                spellings[result.slice] = f"{result.by}={new}"
            self._new |= {spelling: (old, name) for spelling, name in spellings.items()}
        self._pattern = "|".join(
            (_AS_WORDS if old in subjects else _ALONE).format(re.escape(old))
            for old in sorted(self._new, key=len, reverse=True)
        )

    def __call__(self, text: str) -> str:
        if not self._new:
            return text
        self._met |= {name: None for name in self._subjects if name in text}
        return re.sub(self._pattern, self._replace, text, flags=re.MULTILINE)

    def _replace(self, match: re.Match[str]) -> str:
        old, new = self._new[match[0]]
        self._unused = [name for name in self._unused if name != old]
        return new

    def _label(self, text: str) -> str:
        self._met[text.partition("\n")[0].removesuffix(MARK)] = None
        return self(text)

    def check(self) -> None:
        if self._unused:
            raise unknown("label to rename", self._unused[0], filter(None, self._met))

    def table(self, table: ResultTable) -> ResultTable:
        return replace(
            table,
            title=self(table.title),
            rows=[replace(row, labels=tuple(map(self._label, row.labels))) for row in table.rows],
            columns=[Column(self._label(column.name), self._label(column.group)) for column in table.columns],
            stub=tuple(map(self._label, table.stub)),
            headings=[self(name) for name in table.headings if name in table.stub],
            notes=list(map(self, table.notes)),
        )

    def chart(self, chart: "Chart") -> "Chart":
        def axis(old: "Axis") -> "Axis":
            ticks = {at: self._label(name) if " " in name else name for at, name in old.ticks.items()}
            return replace(old, label=self._label(old.label), ticks=ticks)  # ticks that are numbers stay

        panels = [replace(p, title=self._label(p.title), x=axis(p.x), y=axis(p.y)) for p in chart.panels]
        panels = [replace(p, strip=p.strip and replace(p.strip, x=p.x, y=axis(p.strip.y))) for p in panels]
        return replace(
            chart, panels=panels, legend=[(look, self._label(text)) for look, text in chart.legend]
        )

    def record(self, record: Record) -> Record:
        """Its keys stay, for the programs that read them."""
        return record | {
            key: self._label(record[key]) for key in _NAMING_KEYS if isinstance(record.get(key), str)
        }


def _subjects(series: Series) -> list[str]:
    setup, first = series.setup, series.results[0]
    learners = [setup.model, setup.learner, setup.learner.removesuffix("+HR"), setup.variant]
    steps = [*first.method.split("+"), *str(first.run.get("calibrate") or "").split("+")]
    return [series.method, first.method, *steps, *learners, setup.dataset, setup.group]


def _pair(text: str, subjects: set[str]) -> tuple[str, str]:
    """Either side may hold an = of its own, as in "ft lr=0.1=Fast" and "kd=KD (T=2)"."""
    splits = [(text[: sign.start()].strip(), text[sign.end() :].strip()) for sign in re.finditer("=", text)]
    old, new = next(
        (pair for pair in reversed(splits) if pair[0] in subjects), splits[0] if splits else ("", "")
    )
    if not (old and new):
        raise InputError(f"--rename takes OLD=NEW, as in --rename ideas:KD=Ours, not '{text}'.")
    return old, new
