"""The results of a report over any number of files."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..calibrating import Calibrating
from ..calibrators.calibration import Calibration
from ..calibrators.options import FitOptions
from ..errors import InputError
from ..importers.finding import Input
from ..importers.opening import TopLabelFile, open_input
from ..importers.options import ReadOptions
from ..store.schema import RAW
from .evaluation import evaluate_file, evaluate_top_labels
from .options import ScoreOptions
from .results import Result
from .selection import GROUPS, choose_treatments


@dataclass(frozen=True)
class Request:
    methods: Sequence[str] = ()
    saved: Calibration | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    fitting: FitOptions = field(default_factory=FitOptions)
    scoring: ScoreOptions = field(default_factory=ScoreOptions)
    keep_rows: bool = False


def gather(inputs: Sequence[Input], request: Request) -> list[Result]:
    return [result for given in inputs for result in _results_of(given, request)]


def _results_of(given: Input, request: Request) -> list[Result]:
    file = open_input(given.path, request.reading, given.name)
    if isinstance(file, TopLabelFile):
        words = {word.strip() for name in request.methods for word in name.split(",")}
        if request.saved is not None or words - {RAW, *GROUPS}:
            raise no_scores(file)
        return [evaluate_top_labels(file, request.scoring, keep_rows=request.keep_rows)]
    calibrating = Calibrating(file, request.fitting)
    treatments = choose_treatments(calibrating, request.methods, request.saved)
    return evaluate_file(calibrating, treatments, request.scoring, keep_rows=request.keep_rows)


def no_scores(file: TopLabelFile) -> InputError:
    return InputError(
        f"{file.name}: it holds only each row's top label and confidence, which `calib report` can measure "
        "but no method can calibrate. Save the scores of all classes."
    )
