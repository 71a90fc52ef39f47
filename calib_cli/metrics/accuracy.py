"""How often the true class comes first: in one state, and as a model keeps and learns from state to state."""

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..numerics.softmax import at
from .base import AcrossStates, Block, History, Metric, Outcomes, RowMean

_TOP = 5


class Accuracy(RowMean):
    """The share of rows whose top label is right."""

    key, label, best = "accuracy", "accuracy", "highest"
    in_table, depends_on = True, "class ranking"

    def per_row(self, rows: Outcomes) -> Mask:
        return rows.correct


class BalancedAccuracy(Metric):
    """The mean of each class's accuracy."""

    key, label, best = "balanced_accuracy", "balanced", "highest"
    in_table, has_interval, known_only = True, False, True

    def value(self, rows: Outcomes) -> float:
        return float(np.nanmean(rows.accuracy_by(rows.label)))


class Top5Accuracy(RowMean):
    """The share of rows whose true class is among the five most probable."""

    key, label, best = "top5_accuracy", "top 5", "highest"
    has_interval = False

    def tally(self, block: Block) -> Mask:
        # So probable a class leaves no room for five ahead of it.
        in_top = at(block.exponentials, block.labels) * _TOP > block.totals
        in_top[~in_top] = _rank(block.logits[~in_top], block.labels[~in_top]) < _TOP
        return in_top

    def per_row(self, rows: Outcomes) -> Mask | None:
        return rows.tallied[self.key] & ~rows.is_unknown if self.key in rows.tallied else None


def _rank(logits: Floats, labels: Ints) -> Ints:
    """How many classes are ahead of the true one. As for the top label, the lower class wins a tie."""
    true_score = at(logits, labels)[:, None]
    ahead, equal = logits > true_score, logits == true_score
    if np.count_nonzero(equal) > len(labels):
        ahead |= equal & (np.arange(logits.shape[1]) < labels[:, None])
    # Counting bits is several times faster than summing bytes.
    counts: Ints = np.bitwise_count(np.packbits(ahead, axis=1)).sum(axis=1, dtype=np.int32)
    return counts


class LastAccuracy(Accuracy):
    """The last state's accuracy on all its rows."""

    key, label, states = "last_accuracy", "last accuracy", "last"
    in_table, needs_run, pools_origins = False, True, True


class AverageAccuracy(Accuracy):
    """The mean of every state's accuracy, the first included."""

    key, label, states = "average_accuracy", "average accuracy", "all"
    in_table, needs_run, pools_origins = False, True, True
    legend = "Average accuracy: the mean over all states, the first included."


class OldAccuracy(Metric):
    """Accuracy on rows that arrived in earlier states."""

    key, label = "old_accuracy", "old"
    in_table, needs_run, has_interval, known_only = True, True, False, True
    legend = "Old and new: accuracy on earlier states' classes and on the latest."

    def value(self, rows: Outcomes) -> float | None:
        return rows.mean(rows.correct, rows.is_old)


class NewAccuracy(OldAccuracy):
    """Accuracy on rows that arrived in this state."""

    key, label = "new_accuracy", "new"

    def value(self, rows: Outcomes) -> float | None:
        return rows.mean(rows.correct, ~rows.is_old)


class TaskAccuracy(RowMean):
    """Accuracy when a row chooses only among the classes that arrived with its own."""

    key, label, best = "task_accuracy", "task accuracy", "highest"
    when, needs_run, depends_on, known_only = "on request", True, "class ranking", True
    legend = "Task accuracy: among the classes that arrived with the row's own."

    def tally(self, block: Block) -> Mask:
        rivals = block.class_origin == block.class_origin[block.labels][:, None]
        return np.asarray(np.where(rivals, block.logits, -np.inf).argmax(axis=1) == block.labels)

    def applies_to(self, whole: Outcomes) -> bool:
        """In joint training the rows keep their tasks, but the classes have lost them."""
        return whole.is_labelled and not (whole.origin > whole.state).any()

    def per_row(self, rows: Outcomes) -> Mask | None:
        return rows.tallied.get(self.key)


class _MeanOverOrigins(Metric):
    """A small task counts as much as a large one, whatever the protocol."""

    best, when = "highest", "on request"
    needs_run, pools_origins, has_interval, known_only = True, True, False, True
    legend = "Task-mean accuracy: each task counts the same, whatever its size."

    def value(self, rows: Outcomes) -> float | None:
        return _mean(rows.accuracy_by_origin)


class TaskMeanAccuracy(_MeanOverOrigins):
    """The last state's accuracy on each origin, averaged."""

    key, label, states = "task_mean_accuracy", "task-mean accuracy", "last"


class AverageTaskMeanAccuracy(_MeanOverOrigins):
    """The mean of every state's `task_mean_accuracy`, the first included."""

    key, label, states = "average_task_mean_accuracy", "average task-mean accuracy", "all"


class TaskAwareMeanAccuracy(TaskMeanAccuracy):
    """The last state's `task_accuracy` on each origin, averaged."""

    key, label, rests_on = "task_aware_mean_accuracy", "task-aware mean accuracy", TaskAccuracy.key
    legend = (
        "Task-aware mean accuracy: among the classes of the row's own task, with each task counting the same."
    )

    def applies_to(self, whole: Outcomes) -> bool:
        return TaskAccuracy().applies_to(whole)

    def value(self, rows: Outcomes) -> float | None:
        right = rows.tallied.get(self.rests_on)
        means = [rows.mean(right, rows.origin == origin) for origin in np.unique(rows.origin)]
        return _mean(np.array(means, np.float64))


class Forgetting(AcrossStates):
    """The best earlier accuracy less the present one, averaged over the origins."""

    key, label, best = "forgetting", "forgetting", "lowest"

    def of(self, history: History) -> float | None:
        return _mean(history.best - history.now)


class FinalForgetting(Forgetting):
    """The last state's `forgetting`."""

    key, label, states = "final_forgetting", "final forgetting", "last"


class ClippedForgetting(FinalForgetting):
    """`final_forgetting` with the last state in the maximum, so that no origin's is negative."""

    key, label, when = "clipped_forgetting", "clipped forgetting", "on request"
    legend = "Clipped forgetting: a task that ends at its best counts as 0."

    def of(self, history: History) -> float | None:
        return _mean(np.maximum(history.best - history.now, 0))


class BackwardTransfer(AcrossStates):
    """The last state's accuracy on each earlier origin less that on its arrival, averaged."""

    key, label, best, states = "backward_transfer", "backward transfer", "highest", "last"

    def of(self, history: History) -> float | None:
        return _mean(history.now - history.on_arrival)


class ForwardTransfer(AcrossStates):
    """The accuracy on each domain in the state before it arrived, less chance, averaged."""

    key, label, best, states, when = "forward_transfer", "forward transfer", "highest", "last", "on request"
    legend = "Forward transfer is measured against chance."

    def of(self, history: History) -> float | None:
        return _mean(history.before_arrival[: history.state + 1])


def _mean(by_origin: Floats) -> float | None:
    known = by_origin[~np.isnan(by_origin)]
    return float(known.mean()) if known.size else None
