"""What `calib.report` returns: every key of the records, of which it shows those that the terminal does."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import pandas as pd

from ..results.result import Result
from .records import records
from .tables.plain import shown_keys

_LABELS = ("file", "group", "method", "state")


class Report(pd.DataFrame):
    """Only its display differs. Whatever is derived from it, a pickle too, is a plain DataFrame."""

    _metadata = ["_unshown"]  # noqa: RUF012
    _unshown: Sequence[str] = ()

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None):  # they wrap, as in the terminal
            return repr(self._shown()) + self._remark("\n\n{}")

    def _repr_html_(self) -> str | None:
        table: str | None = self._shown()._repr_html_()  # type: ignore[operator]
        return table and table + self._remark("<p>{}</p>")

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return pd.DataFrame, (pd.DataFrame(self),)

    def _shown(self) -> pd.DataFrame:
        return self.drop(columns=list(self._unshown), errors="ignore")

    def _remark(self, form: str) -> str:
        count = sum(name in self._unshown for name in self.columns)
        return form.format(f"[{count} more columns: see .columns]") if count else ""


def as_frame(results: Sequence[Result], keys: Sequence[str], *, per_state: bool) -> pd.DataFrame:
    frame = Report(records(results, per_state=per_state, keys=keys))
    shown = {*_LABELS, *(key + end for key in shown_keys(results, keys) for end in ("", "_low", "_high"))}
    shown |= {key for key in ("settings", "complete") if frame[key].nunique() > 1}
    shown |= {"beyond_budget"} if frame["beyond_budget"].any() else set()
    if frame["file"].nunique() == 1:
        shown.remove("file")
    frame._unshown = [name for name in frame.columns if name not in shown]
    return frame
