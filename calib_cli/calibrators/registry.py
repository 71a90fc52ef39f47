"""The calibrators by name."""

from .auto import Auto
from .balanced_head import BalancedHead
from .base import Calibrator
from .beta import Beta
from .bias_correction import BiasCorrection
from .blend import Blend
from .dirichlet import Dirichlet
from .dual_memory import DualMemory
from .ensemble import EnsembleTemperature
from .isotonic import Isotonic
from .mean_calibration import FisherJenks, MeanBatch
from .nearest_mean import NearestMean
from .platt import Platt
from .raw import Raw
from .scaling import MatrixScaling, VectorScaling
from .structured import StructuredMatrix, StructuredVector
from .temperature import Temperature
from .threshold import Threshold
from .weight_aligning import WeightAligning

CALIBRATORS: dict[str, type[Calibrator]] = {
    "raw": Raw,
    "iso": Isotonic,
    "pl": Platt,
    "th": Threshold,
    "nem": NearestMean,
    "bal": BalancedHead,
    "mb": MeanBatch,
    "fj": FisherJenks,
    "bic": BiasCorrection,
    "wa": WeightAligning,
    "il2m": DualMemory,
    "ts": Temperature,
    "vs": VectorScaling,
    "ms": MatrixScaling,
    "svs": StructuredVector,
    "sms": StructuredMatrix,
    "ets": EnsembleTemperature,
    "dirichlet": Dirichlet,
    "beta": Beta,
    "blend": Blend,
    "auto": Auto,
}
# scikit-learn's names for them, and Platt's. Results and saved files have the names above.
ALIASES = {"temperature": "ts", "sigmoid": "pl", "platt": "pl", "isotonic": "iso"}
