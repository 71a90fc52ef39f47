"""Fix and measure the bias and overconfidence of a classifier, without retraining it.

    import calib_cli as calib
    fitted = calib.fit("ts", val_logits, val_labels)
    probabilities = fitted.predict_proba(logits)

Names load on first use, so that `calib --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "CalibError": "errors",
    "CalibWarning": "notices",
    "InputError": "errors",
    "Recorder": "store.recorder",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
