"""The rows that a fit may read: one state of a dataset, by scope. No scope holds a test row."""

import math
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from ..arrays import UNLABELLED, Floats, Ints, Mask, as_per_class
from ..calibrators.base import Scope
from ..calibrators.evidence import Classes, Evidence, MeanLogits, Outputs
from ..calibrators.gallery import Gallery
from ..calibrators.registry import CALIBRATORS
from ..errors import InputError, UnsupportedError, unknown
from ..layout import Layout
from ..numerics.blocks import Vector, is_in_memory
from ..numerics.weights import as_counts
from ..store.dataset import Dataset, State
from ..store.index import RowIndex, hashed
from ..store.schema import RAW, Split
from .arrivals import Arrivals
from .default_prior import DefaultPrior, inferred_priors
from .groups import Groups

Prior = str | Floats | None  # "uniform", "val", one number a stored column, or the default
_TRAINING = ("train", "exemplars")
_GLIMPSE = 256  # rows
_TRAINING_LOGITS, _FEWEST_A_CLASS = 1 << 20, 8  # of the sample of train rows
_STRETCH_LOGITS = 1 << 20  # well within a row group
DEFAULT_RC_FRACTION = 0.4  # as in the code of Li et al.
# So that being held out says nothing about being replayed.
_RC_STREAM, _HOLDOUT_STREAM, _SAMPLE_STREAM, _FOLD_STREAM = 1, 2, 3, 4
_ODD_STRIDE = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Inventory:
    """What a whole dataset has to offer a fit. It decides alike for all the states."""

    prior_is_corrected: bool
    has_older_validation: bool
    has_memory: bool  # a budget limits the rows of earlier states that a fit may read
    keeps_no_validation: bool  # it has older validation rows, but none in its memory
    default_priors: Mapping[int, DefaultPrior]  # by state

    @classmethod
    def of(cls, dataset: Dataset) -> "Inventory":
        val, has_memory = dataset.index.split == Split.VAL, _has_memory(dataset)
        has_older = any((is_old(s.index) & (s.index.split == Split.VAL)).any() for s in dataset.states)
        return cls(
            prior_is_corrected=_prior_is_corrected(dataset),
            has_older_validation=has_older,
            has_memory=has_memory,
            keeps_no_validation=has_memory and has_older and not dataset.index.kept[val].any(),
            default_priors=_default_priors(dataset, has_memory=has_memory),
        )


def _has_memory(dataset: Dataset) -> bool:
    """Its settings name one, or its rows show one. Train rows that are all kept show none."""
    kept, split = dataset.index.kept, dataset.index.split
    exemplars = kept[split == Split.TRAIN]
    shows_one = kept[split == Split.VAL].any() or (exemplars.any() and not exemplars.all())
    return dataset.footer.run.get("memory") is not None or bool(shows_one)


def _default_priors(dataset: Dataset, *, has_memory: bool) -> Mapping[int, DefaultPrior]:
    """By state. Only where classes arrive can a memory have thinned the validation rows of some."""
    footer = dataset.footer
    if footer.prior == "uniform" or footer.run.get("imbalance") in ("soft", "strong"):
        return dict.fromkeys(footer.widths, "uniform")
    if footer.prior == "val" or not dataset.is_class_incremental:
        return dict.fromkeys(footer.widths, "val")
    return inferred_priors(dataset.states, has_memory=has_memory)


def _prior_is_corrected(dataset: Dataset) -> bool:
    history, names = dataset.footer.history, dataset.method.split("+")
    if "auto" in names and not history:  # whether it corrected the prior is lost
        return True
    by_name = any(name in CALIBRATORS and CALIBRATORS[name].corrects_prior for name in names)
    return by_name or any(entry.get("corrects_prior") for entry in history)


@dataclass(frozen=True)
class ReplayBuffer:
    """Replayed Calibration's older validation rows: of each origin, those whose ids hash lowest.

    An origin's quota never grows from one state to the next, so a row that has left never returns.
    """

    fraction: float | None = None
    size: int | None = None
    seed: int = 0

    def members(self, sample_id: Ints, origin: Ints) -> Mask:
        chosen = np.zeros(len(origin), np.bool_)
        origins = np.unique(origin)
        for position, value in enumerate(origins):
            rows = np.flatnonzero(origin == value)
            order = np.argsort(hashed(sample_id[rows], self.seed, _RC_STREAM))
            chosen[rows[order[: self._quota(len(rows), position, len(origins))]]] = True
        return chosen

    def _quota(self, n_rows: int, position: int, n_origins: int) -> int:
        default = DEFAULT_RC_FRACTION if self.size is None else 1.0
        quota = math.ceil(n_rows * (default if self.fraction is None else self.fraction) - 1e-9)
        if self.size is None:
            return quota
        return min(quota, self.size // n_origins + (position < self.size % n_origins))


def in_papers_buffer(sample_id: Ints, origin: Ints) -> Mask:
    """Li et al.'s code keeps all validation rows of the first state, and 40% of every later one."""
    kept: Mask = (origin == 0) | ReplayBuffer().members(sample_id, origin)
    return kept


def is_old(index: RowIndex) -> Mask:
    """Rows of a state whose class or domain arrived before the latest one that it learned from."""
    latest = int(index.origin.max(initial=0, where=(index.split != Split.TEST) & ~index.unknown))
    return (index.origin < latest) & ~index.unknown


def select(index: RowIndex, scope: Scope, buffer: ReplayBuffer) -> Mask:
    """The labelled rows of one state's index that are in `scope`."""
    labelled = index.label != UNLABELLED
    train, val = labelled & (index.split == Split.TRAIN), labelled & (index.split == Split.VAL)
    older = val & is_old(index)
    chosen: Mask = val & ~older
    match scope:
        case "train":
            chosen = train
        case "exemplars":
            chosen = train & index.kept
        case "mem":
            chosen |= older & index.kept
        case "rc":
            chosen[older] = buffer.members(index.sample_id[older], index.origin[older])
    return chosen


def a_few_of_each_class(index: RowIndex, chosen: Mask, most: int) -> Mask:
    """Of the `chosen` rows, the `most` of each class whose ids hash lowest."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.lexsort((hashed(index.sample_id[rows], 0, _SAMPLE_STREAM), index.label[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(index.label[rows], index.label[rows])
    sample = np.zeros_like(chosen)
    sample[rows[rank < most]] = True
    return sample


def two_stretches(index: RowIndex, chosen: Mask, length: int) -> Mask:
    """Of the `chosen` rows, the `length` neighbours that hold most old rows, and those that hold most new.

    A sample from all over a large state would cost as much as reading all of it.
    """
    rows = np.flatnonzero(chosen)
    if len(rows) <= 4 * length:
        return chosen
    stretch, old = np.arange(len(rows)) // max(length, 1), is_old(index)[rows]
    best = [np.bincount(stretch, kind).argmax() for kind in (old, ~old)]
    sample = np.zeros_like(chosen)
    sample[rows[np.isin(stretch, best)]] = True
    return sample


def hold_out(index: RowIndex, fraction: float, seed: int) -> RowIndex:
    """Turn about `fraction` of the test rows into validation rows: the same examples in every state."""
    moved = (index.split == Split.TEST) & (
        hashed(index.sample_id, seed, _HOLDOUT_STREAM) < fraction * 2.0**64
    )
    ids, taken = index.sample_id, index.sample_id[index.split == Split.VAL]
    if np.isin(ids[moved], taken).any():  # each split numbered its own rows
        ids = np.where(moved, ids - ids.min() + ids.max() + 1, ids)
    while np.isin(ids[moved], taken).any():  # ids that span all 64 bits have wrapped around
        ids = np.where(moved, ids + _ODD_STRIDE, ids)
    return replace(
        index, split=np.where(moved, Split.VAL, index.split), sample_id=ids, kept=index.kept & ~moved
    )


class FitRows:
    """A state's labelled rows of positive weight. None is a test row.

    A scope's rows are read when they are first asked for, and kept for the next method.
    """

    def __init__(
        self,
        dataset: Dataset,
        state: State,
        inventory: Inventory,
        prior: Prior = None,
        buffer: ReplayBuffer | None = None,
        arrivals: Callable[[], Arrivals] | None = None,
        groups: Groups | None = None,
    ) -> None:
        self.groups = groups
        self.dataset, self.state, self.inventory = dataset, state, inventory
        self.default_prior = inventory.default_priors[state.number]
        self._arrivals, index = arrivals, state.index
        if not inventory.has_memory:  # nothing limits the validation rows or the exemplars
            index = replace(index, kept=index.split != Split.TEST)
        if dataset.weights is not None:  # a row of no weight is in no scope, like one without a label
            index = replace(index, label=np.where(dataset.weights[state.rows] > 0, index.label, UNLABELLED))
        self._select: Callable[[Scope], Mask] = cache(partial(select, index, buffer=buffer or ReplayBuffer()))
        self._val = (index.split == Split.VAL) & (index.label != UNLABELLED)
        self._is_old = is_old(state.index)
        self._scopes_coincide = not (self._val & self._is_old).any()
        self._read: dict[Scope, Evidence] = {}  # without features
        self._features: dict[Scope, Floats] = {}
        self._galleries: dict[Scope, Gallery] = {}
        self._samples: dict[tuple[bool, bool], Evidence] = {}  # of the train rows
        self.classes = self._classes(prior)

    @cached_property
    def n_features(self) -> int:
        return self.dataset.feature_width(self.state) if self.dataset.has_features else 0

    @property
    def layout(self) -> Layout:
        """Of the scores, which in a calibrated copy are no longer the model's own."""
        layout = self.state.layout
        if self.dataset.method != RAW:
            return Layout(one_column=False, labels=layout.labels)
        if layout.one_column is not None or self.dataset.kind != "logits":
            return layout
        if len(self.classes) != 2:
            return replace(layout, one_column=False)
        # Its footer does not say, but a lone logit z is stored as (0, z).
        return replace(layout, one_column=not sample[:, 0].any()) if len(sample := self.glimpse()) else layout

    def size(self, scope: Scope) -> int:
        """Train rows that came without logits cannot be fitted on."""
        if scope in _TRAINING and not self.dataset.has_for_training("logits"):
            return 0
        return int(np.count_nonzero(self._chosen(scope)))

    def read(self, scope: Scope, *, features: bool) -> Evidence:
        if (scope := self._canonical(scope)) not in self._read:
            self._read[scope] = self._evidence_in(scope, self._outputs_of(self._chosen(scope)))
        evidence = self._read[scope]
        if not features:
            return evidence
        return replace(evidence, outputs=replace(evidence.outputs, features=self._features_of(scope)))

    def gallery(self, scope: Scope) -> Gallery | None:
        if scope not in self._galleries and self.has_features_in(scope):
            chosen, features = self._chosen(scope), self._features_of(scope)
            assert features is not None
            labels, weights = self.state.index.label[chosen], self._weights(chosen)
            self._galleries[scope] = Gallery(features, labels, len(self.classes), weights)
        return self._galleries.get(scope)

    def has_features_in(self, scope: Scope) -> bool:
        is_lacking = scope in _TRAINING and not self.dataset.has_for_training("features")
        return self.dataset.has_features and not is_lacking and bool(self._chosen(scope).any())

    def training(self, *, features: bool, cheaply: bool) -> Evidence | None:
        """Some train rows of each class that has any; or, `cheaply`, of those that a short read finds."""
        if not self.size("train"):
            return None
        if (features, cheaply) not in self._samples:
            self._samples[features, cheaply] = self._sample(features, cheaply)
        return self._samples[features, cheaply]

    def unknown(self, *, features: bool) -> tuple[Outputs, Vector] | None:
        """The unknown validation rows, and each one's share of the weight of all validation rows."""
        index, given = self.state.index, self.dataset.weights_of(self.state.rows)
        weights = np.ones(len(index)) if given is None else given
        if not (chosen := index.unknown & (index.split == Split.VAL) & (weights > 0)).any():
            return None
        vectors = self.dataset.features(self.state, self.state.rows[chosen]) if features else None
        outputs = replace(self._outputs_of(chosen), features=vectors)
        return outputs, weights[chosen] / weights[chosen | self._val].sum()

    def arrivals(self) -> MeanLogits | None:
        return self._arrivals().of(self.state) if self._arrivals else None

    def glimpse(self) -> Floats:
        """The logits of a few rows that may be fitted on."""
        rows = self.state.rows[self._chosen("mem" if self.size("mem") or not self.size("train") else "train")]
        return self.dataset.logits(self.state, rows[:_GLIMPSE])

    def example_folds(self, scope: Scope, n_folds: int, seed: int = 0) -> Ints:
        """For each of a scope's rows. The rows of one example are in one fold."""
        hashes = hashed(self.state.index.sample_id[self._chosen(scope)], seed, _FOLD_STREAM)
        return (hashes % np.uint64(n_folds)).astype(np.int64)

    def without(self, scope: Scope, places: Ints) -> "FitRows":
        """The same rows, less those at `places` among a validation scope's. Nothing is read again."""
        shown = np.ones(len(self.state.rows), np.bool_)
        shown[np.flatnonzero(self._chosen(scope))[places]] = False
        rest = copy(self)
        rest._val = self._val & shown
        rest._select = lambda other: self._select(other) & shown
        rest._read, rest._features = dict(self._read), dict(self._features)
        rest._galleries = {other: known for other, known in self._galleries.items() if other in _TRAINING}
        for other in self._read.keys() - _TRAINING:
            outputs = self._read[other].outputs.take(np.flatnonzero(shown[self._chosen(other)]))
            rest._read[other] = rest._evidence_in(other, outputs)
        for other in self._features.keys() - _TRAINING:
            rest._features[other] = self._features[other][shown[self._chosen(other)]]
        return rest

    @property
    def lacks_prior(self) -> bool:
        return self.default_prior is None and not self.classes.prior_is_given

    def require_prior(self) -> None:
        if self.lacks_prior:
            raise UnsupportedError(
                "its rows do not show which class shares to aim at. Give --prior val if the validation rows "
                "are a sample of those in use, or --prior uniform if they were thinned and "
                "the classes are equally common in use (prior= in Python)."
            )

    def are_a_sample(self, scope: Scope) -> bool:
        """Whether old and new rows stand in a validation scope as they do among the rows in use."""
        is_whole = not (self.inventory.has_memory or self.left_out(scope).any())
        return is_whole and self.classes.prior_is_observed

    def are_old(self, scope: Scope) -> Mask:
        """Which of a scope's rows are of a class or domain of an earlier state."""
        chosen = self._chosen(scope)
        old: Mask = self._is_old[chosen] | ~self.classes.is_new[self.state.index.label[chosen]]
        return old

    def old_rows(self, scopes: Collection[Scope]) -> int:
        """How many distinct rows of earlier states the scopes hold."""
        used = np.any([self._chosen(scope) for scope in scopes], axis=0)
        return int(np.count_nonzero(used & self._is_old))

    def left_out(self, scope: Scope) -> Ints:
        """For each class, how many of its validation rows a validation scope lacks."""
        lacking = self._val & ~self._chosen(scope) & is_validation(scope)
        return np.bincount(self.state.index.label[lacking], minlength=len(self.classes))

    def _canonical(self, scope: Scope) -> Scope:
        """Without older rows the validation scopes are one, which is read once."""
        return "mem" if self._scopes_coincide and is_validation(scope) else scope

    def _chosen(self, scope: Scope) -> Mask:
        return self._select(self._canonical(scope))

    def _classes(self, prior: Prior) -> Classes:
        """With neither a prior nor a default, only methods that ignore it may run."""
        state = self.state
        expected = (self.default_prior or "uniform") if prior is None else prior
        if not isinstance(expected, str):
            expected = as_per_class(expected, "the prior", len(self.dataset.class_origin))[state.columns]
        shares = _shares(expected, state.index.label[self._val], self._weights(self._val), state.n_classes)
        is_thinned = self.dataset.is_class_incremental and self.inventory.has_memory
        is_observed = isinstance(expected, str) and expected == "val" and not is_thinned
        is_given = prior is not None
        return Classes(
            state.names, state.is_new, state.counts, shares, is_given, is_observed, state.class_origin
        )

    def _evidence_in(self, scope: Scope, outputs: Outputs) -> Evidence:
        classes = self.classes
        if self.dataset.is_class_incremental and self.left_out(scope).any():
            classes = replace(classes, prior_is_observed=False)
        return self._evidence(outputs, self._chosen(scope), classes)

    def _evidence(self, outputs: Outputs, chosen: Mask, classes: Classes) -> Evidence:
        labels, weights = self.state.index.label[chosen], self._weights(chosen)
        relative = np.ones(len(labels)) if weights is None else weights / weights.max(initial=0)
        return Evidence(outputs, labels, relative / relative.sum(), classes, sample_weight=weights)

    def _sample(self, features: bool, cheaply: bool) -> Evidence:
        most = max(_FEWEST_A_CLASS, _TRAINING_LOGITS // len(self.classes) ** 2)
        chosen = train = self._chosen("train")
        if cheaply:
            chosen = two_stretches(self.state.index, chosen, _STRETCH_LOGITS // len(self.classes))
        chosen = a_few_of_each_class(self.state.index, chosen, most)
        outputs = self._outputs_of(chosen)
        if features and (vectors := self._features_of("train")) is not None:
            outputs = replace(outputs, features=vectors[np.flatnonzero(chosen[train])])
        return self._evidence(outputs, chosen, self.classes)

    def _weights(self, chosen: Mask) -> Vector | None:
        return self.dataset.weights_of(self.state.rows[chosen])

    def _outputs_of(self, chosen: Mask) -> Outputs:
        """Exemplars lie all over the train rows, so reading them takes as long as reading all of those."""
        held, train = self._read.get("train"), self._chosen("train")
        if held is not None and is_in_memory(held.logits) and not (chosen & ~train).any():
            return held.outputs.take(np.flatnonzero(chosen[train]))
        rows, groups = self.state.rows[chosen], self.dataset.groups
        places = self.groups.places(groups.take(rows)) if self.groups and groups else None
        return Outputs.of(self.dataset.logits(self.state, rows), None, places)

    def _features_of(self, scope: Scope) -> Floats | None:
        if scope in _TRAINING and not self.dataset.has_for_training("features"):
            return None
        if (scope := self._canonical(scope)) not in self._features:
            self._features[scope] = self.dataset.features(self.state, self.state.rows[self._chosen(scope)])
        return self._features[scope]


def is_validation(scope: Scope) -> bool:
    return scope not in _TRAINING


def _shares(prior: str | Floats, val_labels: Ints, val_weights: Vector | None, n_classes: int) -> Vector:
    if not isinstance(prior, str):
        shares = prior.astype(np.float64)
        if not shares.all():
            raise InputError("the prior gives a class the share 0. Give every class a positive share.")
    elif prior == "val":
        counts = np.bincount(val_labels, as_counts(val_weights), n_classes)
        shares = np.maximum(counts, 0.5)  # unseen is not impossible
    elif prior == "uniform":
        shares = np.ones(n_classes)
    else:
        raise unknown("prior", prior, ["uniform", "val"])
    return shares / float(shares.sum())
