"""The decision rules of one calibrator together: how they are fitted, applied, judged and saved."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, look_up
from ..classes.names import ClassFinder, value_of
from ..errors import InputError, unknown
from ..numerics.blocks import Vector
from ..numerics.softmax import at
from ..options import RISK, SET_SCORES, DecisionOptions, rows_for_bound, rows_for_coverage
from .by_group import Fit, limits_by_group
from .conformal import PredictionSets, fit_sets
from .costs import Costs
from .held_out import HeldOut, percent
from .recall import Recall, fit_recall
from .selective import Abstention, fit_abstention
from .unknown import Novelty, fit_novelty


@dataclass(frozen=True)
class Rules:
    """They read the same calibrated probabilities. Each works on its own, but no flagged row is accepted."""

    sets: PredictionSets | None = None
    abstention: Abstention | None = None
    costs: Costs | None = None
    novelty: Novelty | None = None
    recall: Recall | None = None
    # What takes the place of a rule's cuts or threshold in each of G groups, and in any other: (G + 1, ...).
    by_group: Mapping[str, Vector] | None = field(default=None, compare=False)

    def __bool__(self) -> bool:
        return bool(self.sets or self.abstention or self.costs or self.novelty or self.recall)

    @property
    def format(self) -> int:
        """The first format of a saved calibrator whose readers all apply these rules as they are meant."""
        has_plain_aps = self.sets and self.sets.score != "lac" and not self.sets.randomized
        return 3 if has_plain_aps or self.novelty or self.recall or self.by_group else 2

    def outputs(self, log_probs: Floats, groups: Ints | None = None) -> dict[str, Any]:
        """`prediction_set`, (n, K); `accepted`, `flagged`, `unknown`, `unknown_p` and `action`, (n,).

        An action is a place in `costs.actions`. Served forms trace this, so it never branches on the data.
        """
        outputs: dict[str, Any] = {}
        own = {}
        for name, table in (self.by_group or {}).items():
            assert groups is not None
            own[name] = look_up(groups, table)
        if sets := self.sets:
            members = sets.scores(log_probs) <= own["sets"] if "sets" in own else sets.members(log_probs)
            outputs["prediction_set"] = members
        if rule := self.abstention:
            outputs["accepted"] = rule.confidence(log_probs) >= own.get("abstention", rule.threshold)
        if recall := self.recall:
            outputs["flagged"] = recall.probability(log_probs) >= own.get("recall", recall.threshold)
        if self.novelty:
            p_values = self.novelty.p_value(log_probs)
            outputs |= {"unknown": p_values <= self.novelty.false_alarms, "unknown_p": p_values}
            if self.abstention:
                outputs["accepted"] = outputs["accepted"] & ~outputs["unknown"]
        if self.costs:
            outputs["action"] = self.costs.choose(log_probs)
        return outputs

    def outcomes(self, log_probs: Floats, labels: Ints, groups: Ints | None = None) -> dict[str, Any]:
        """How the decisions turned out, as the columns that the metrics read."""
        outputs = self.outputs(log_probs, groups)
        columns: dict[str, Any] = {}
        if self.sets:
            members = outputs["prediction_set"]
            columns |= {
                "covered": at(members, labels.clip(min=0)),
                "set_size": members.sum(axis=1, dtype=np.int32),
            }
        if self.abstention:
            columns |= {
                "accepted": outputs["accepted"],
                "mistaken": self.abstention.mistakes(log_probs, labels),
            }
        if self.novelty:
            columns["unknown"] = columns["flagged"] = outputs["unknown"]
        if self.recall:
            columns |= {"flagged": outputs["flagged"], "is_sought": labels == self.recall.positive}
        if self.costs:
            columns["cost"] = self.costs.incurred(labels, outputs["action"])
            columns["least_cost"] = np.full(len(labels), self.costs.every_row.min())
            columns["most_cost"] = np.full(len(labels), self.costs.every_row.max())
        return columns

    def refitted(
        self, rows: HeldOut, options: DecisionOptions, positive: int | None = None
    ) -> tuple["Rules", dict[str, str]]:
        """With the rules that `options` ask for and that read rows; and warnings by topic."""
        rules = self
        warnings: dict[str, str] = {}

        def refit(name: str, fit: Fit, needed: int, guarantee: str, only: int | None = None) -> Rules:
            rule, caveats = fit(rows)
            if rows.member is None:
                warnings.update(caveats)
                return replace(rules, **{name: rule})
            table, own = limits_by_group(rows, fit, rule, needed, guarantee, only)
            warnings.update(
                {topic: f"by the rule of all rows, {text}" for topic, text in caveats.items()} | own
            )
            return replace(rules, **{name: rule}, by_group={**(rules.by_group or {}), name: table})

        if (level := options.coverage) is not None:
            score = options.set_score or SET_SCORES[0]
            fit: Fit = partial(fit_sets, coverage=level, score=score, by_class=options.class_cuts)
            rules = refit("sets", fit, rows_for_coverage(level), f"{percent(level)} coverage")
        bound = None
        if options.false_alarms is not None:
            novelty, caveats = fit_novelty(rows, options.false_alarms)
            rules, warnings = replace(rules, novelty=novelty), warnings | caveats
            # A saved bound was shown for other flags.
            bound = self.abstention and (self.abstention.max_error, self.abstention.only)
        if options.max_error is not None:
            bound = options.max_error, _position(options.accept_class, rows.classes.names)
        if bound:
            fit = partial(fit_abstention, max_error=bound[0], only=bound[1], novelty=rules.novelty)
            rules = refit("abstention", fit, rows_for_bound(bound[0]), f"an error below {percent(bound[0])}")
        if (level := options.min_recall) is not None:
            if positive is None:
                raise InputError(
                    "--min-recall needs the scores of a positive class, which confidences in answers lack. "
                    "Of more than two classes, name it with --positive (positive= in Python)."
                )
            fit = partial(fit_recall, min_recall=level, positive=positive)
            rules = refit("recall", fit, rows_for_bound(1 - level), f"a recall of {percent(level)}", positive)
        return rules, warnings

    def lacking(self, options: DecisionOptions, class_names: Sequence[str]) -> DecisionOptions:
        """`options` without what these rules are already."""
        if sets := self.sets:
            score, by_class = options.set_score or sets.score, options.class_cuts or sets.by_class
            if (options.coverage, score, by_class) == (sets.coverage, sets.score, sets.by_class):
                options = replace(options, coverage=None, set_score=None, class_cuts=False)
        bound = options.max_error, _position(options.accept_class, class_names)
        if self.abstention and bound == (self.abstention.max_error, self.abstention.only):
            options = replace(options, max_error=None, accept_class=None)
        if self.novelty and options.false_alarms == self.novelty.false_alarms:
            options = replace(options, false_alarms=None)
        if self.recall and options.min_recall == self.recall.min_recall:
            options = replace(options, min_recall=None)
        return options

    def describe(self, class_names: Sequence[str], group_noun: str = "group") -> list[str]:
        """A sentence for each rule."""
        lines, tables = [], self.by_group or {}

        def probability(name: str, threshold: float) -> str:
            if name not in tables or (tables[name] == threshold).all():
                return f"{threshold:.6g}"
            return f"{tables[name].min():.3g} to {min(tables[name].max(), 1):.3g}, by {group_noun}"

        if sets := self.sets:
            lines.append(
                f"Sets ({sets.score}) hold the true class at least {percent(sets.coverage)} of the time."
            )
        if (rule := self.abstention) and np.min(tables.get("abstention", rule.threshold)) < np.inf:
            answer = "" if rule.only is None else f" as class {class_names[rule.only]}"
            lines.append(
                f"Rows are accepted{answer} from a probability of "
                f"{probability('abstention', rule.threshold)}, which keeps their error below "
                f"{percent(rule.max_error)} with {percent(1 - RISK)} confidence."
            )
        if (recall := self.recall) and np.max(tables.get("recall", recall.threshold)) > 0:
            answer = "with a label" if group_noun == "label" else f"as class {class_names[recall.positive]}"
            lines.append(
                f"Rows are flagged {answer} from a probability of "
                f"{probability('recall', recall.threshold)}, which finds at least "
                f"{percent(recall.min_recall)} of the positives with {percent(1 - RISK)} confidence."
            )
        if self.novelty and self.novelty.p_values[0] <= (rate := self.novelty.false_alarms):
            lines.append(f"Unfamiliar rows are flagged as unknown, and at most {percent(rate)} of the known.")
        if tables:
            lines.append(f"A {group_noun} has such a guarantee of its own if it has enough validation rows.")
        if self.costs:
            lines.append(f"Each row gets the cheapest of {len(self.costs.actions)} actions.")
        return lines

    def as_saved(self) -> dict[str, Any]:
        """JSON has no infinity, so null stands for it."""
        saved = {name: rule for name, rule in asdict(self).items() if rule}
        if self.sets:
            saved["sets"]["cuts"] = [None if cut == np.inf else cut for cut in self.sets.cuts.tolist()]
            if self.format == 2:
                del saved["sets"]["randomized"]
        if self.abstention and self.abstention.threshold == np.inf:
            saved["abstention"]["threshold"] = None
        if self.costs and self.costs.unknown is None:
            del saved["costs"]["unknown"]
        for name, table in (self.by_group or {}).items():
            saved["by_group"][name] = np.where(table < np.inf, table.astype(object), np.array(None))
        return saved

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], n_classes: int, n_groups: int | None = None) -> "Rules":
        """Raises `ValueError`, `TypeError` or `LookupError` for what `as_saved` cannot have written."""
        if set(saved) - {"sets", "abstention", "costs", "novelty", "recall", "by_group"}:
            raise ValueError("a decision rule is of an unknown kind")
        sets = abstention = costs = novelty = recall = None
        if (rule := saved.get("sets")) is not None:
            cuts = np.array([*map(_limit, rule["cuts"])])
            randomized = bool(rule.get("randomized", rule["score"] != "lac"))
            sets = PredictionSets(
                float(rule["coverage"]), rule["score"], cuts, bool(rule["by_class"]), randomized
            )
            if sets.score not in SET_SCORES or len(sets.cuts) != n_classes:
                raise ValueError("the prediction sets do not suit the classes")
        if (rule := saved.get("abstention")) is not None:
            only = None if rule["only"] is None else range(n_classes).index(rule["only"])
            abstention = Abstention(float(rule["max_error"]), _limit(rule["threshold"]), only)
        if (rule := saved.get("costs")) is not None:
            unknown_row = np.array(rule["unknown"], np.float64) if "unknown" in rule else None
            costs = Costs([*map(str, rule["actions"])], np.array(rule["matrix"], np.float64), unknown_row)
            if costs.matrix.shape != (n_classes, len(costs.actions)):
                raise ValueError("the costs do not suit the classes")
        if (rule := saved.get("novelty")) is not None:
            novelty = Novelty.from_saved(rule, n_classes)
        if (rule := saved.get("recall")) is not None:
            positive = range(n_classes).index(rule["positive"])
            recall = Recall(float(rule["min_recall"]), _limit(rule["threshold"]), positive)
        by_group = {name: np.vectorize(_limit)(table) for name, table in saved.get("by_group", {}).items()}
        for name, table in by_group.items():
            if n_groups is None or table.shape != (n_groups + 1, *[n_classes] * (name == "sets")):
                raise ValueError("a rule does not suit the groups")
        return cls(sets, abstention, costs, novelty, recall, by_group or None)


def _limit(saved: Any) -> float:
    limit = np.inf if saved is None else float(saved)
    if not limit >= 0:
        raise ValueError("a threshold is negative or no number")
    return limit


def _position(name: str | None, class_names: Sequence[str]) -> int | None:
    if name is None:
        return None
    if (position := ClassFinder(class_names)(value_of(name))) is None:
        raise unknown("class", name, class_names)
    return position
