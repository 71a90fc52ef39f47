"""Fix and measure the bias and overconfidence of a classifier, without retraining it.

    import calib_cli as calib
    fitted = calib.fit("ts", val_logits, val_labels)
    probabilities = fitted.predict_proba(logits)

Names load on first use, so that `calib --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

_HOMES = {
    "Affine": "calibrators.base",
    "AvalanchePlugin": "recording.avalanche",
    "CalibError": "errors",
    "CalibWarning": "notices",
    "CalibratedClassifier": "serving.estimator",
    "Calibration": "fitting.calibration",
    "Calibrator": "calibrators.base",
    "Diagnostics": "calibrators.base",
    "Evidence": "calibrators.evidence",
    "Fitted": "calibrators.base",
    "GateError": "results.gates",
    "InputError": "errors",
    "Needs": "calibrators.base",
    "Outputs": "calibrators.evidence",
    "Recorder": "store.recorder",
    "evaluate": "api",
    "fit": "fitting.from_arrays",
    "load": "fitting.loading",
    "plot": "api",
    "record": "recording.loaders",
    "report": "api",
}

if TYPE_CHECKING:
    from .api import evaluate as evaluate
    from .api import plot as plot
    from .api import report as report
    from .calibrators.base import Affine as Affine
    from .calibrators.base import Calibrator as Calibrator
    from .calibrators.base import Diagnostics as Diagnostics
    from .calibrators.base import Fitted as Fitted
    from .calibrators.base import Needs as Needs
    from .calibrators.evidence import Evidence as Evidence
    from .calibrators.evidence import Outputs as Outputs
    from .errors import CalibError as CalibError
    from .errors import InputError as InputError
    from .fitting.calibration import Calibration as Calibration
    from .fitting.from_arrays import fit as fit
    from .fitting.loading import load as load
    from .notices import CalibWarning as CalibWarning
    from .recording.avalanche import AvalanchePlugin as AvalanchePlugin
    from .recording.loaders import record as record
    from .results.gates import GateError as GateError
    from .serving.estimator import CalibratedClassifier as CalibratedClassifier
    from .store.recorder import Recorder as Recorder
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return found

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
