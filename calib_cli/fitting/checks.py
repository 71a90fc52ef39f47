"""Whether the rows support a method, before its fit; and what is worth saying about the fit, by topic.

A message leaves out the method's name where it holds for others too, so that it is shown once for all.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Mask
from ..calibrators.base import FEW_ROWS, Fitted, Scope
from ..calibrators.evidence import Evidence
from ..errors import UnsupportedError
from ..machine import machine_memory
from ..notices import counted
from ..store.schema import Split
from .calibration import FittedStep, through
from .method import Method, Step
from .rows import FitRows

_GIB = 2**30
_TOLERATED_DROP = 0.02
_SAMPLE_SIZE, _PIECE_SIZE = 1 << 17, 1 << 22  # numbers


def check(method: Method, rows: FitRows) -> tuple[Method, dict[str, str]]:
    """The method as it will run, and warnings by topic. Raises `UnsupportedError` if it cannot."""
    steps: list[Step] = []
    warnings: dict[str, str] = {}
    if any(step.held_out for step in method.steps) and Split.TRAIN not in rows.dataset.index.split:
        method = method.without_train_rows()
    corrected = rows.inventory.prior_is_corrected
    for step in method.steps:
        if corrected and step.calibrator.corrects_prior:
            raise UnsupportedError(
                f"{step.name} would correct the class prior a second time. Apply it to the raw logits."
            )
        corrected |= step.calibrator.corrects_prior
        _check_inputs(step, rows)
        _check_memory(step, rows)
        step = _with_available_scope(step, rows)
        _check_rows(step, rows)
        warnings |= _check_logits(step, rows, follows_a_step=bool(steps))
        if scope := scope_to_read(step, rows):
            step.calibrator.check(partial(rows.read, scope, features=step.calibrator.needs.features))
        steps.append(step)
    return replace(method, steps=tuple(steps)), warnings


def scope_to_read(step: Step, rows: FitRows) -> Scope | None:
    """Its own, unless that is only its default, and is empty or leaves rows out for a memory's sake."""
    inventory = rows.inventory
    if step.suffix is None and step.scope == "train" and not rows.size("train"):
        return "rc" if inventory.keeps_no_validation else "mem"
    if step.suffix is None and step.scope == "exemplars" and _lacks_training(rows):
        return "mem"
    if step.suffix is None and step.scope == "current" and inventory.has_older_validation:
        return "current" if inventory.has_memory else "mem"
    return step.scope


def gallery_to_read(step: Step, rows: FitRows) -> Scope | None:
    """Where there is neither a train row nor a memory, the validation rows serve as exemplars."""
    wanted = step.calibrator.needs.gallery
    if wanted == "exemplars" and not (rows.has_features_in("train") or rows.inventory.has_memory):
        return "mem"
    return wanted


def _lacks_training(rows: FitRows) -> bool:
    return not (rows.size("train") and rows.has_features_in("train")) and not rows.inventory.has_memory


def _with_available_scope(step: Step, rows: FitRows) -> Step:
    needs = step.calibrator.needs
    if step.suffix is None and needs.scope == "mem" and "rows" not in needs.optional:
        return replace(step, suffix="rc" if rows.inventory.keeps_no_validation else None)
    return step


def _check_inputs(step: Step, rows: FitRows) -> None:
    needs = step.calibrator.needs
    if needs.counts and rows.classes.counts is None:
        raise UnsupportedError(
            f"{step.name} needs the number of training examples of each class, and there are no train rows "
            "to count. Give them with --counts FILE (counts= in Python)."
        )
    if needs.features and "features" not in needs.optional and not rows.dataset.has_features:
        raise UnsupportedError(
            f"{step.name} needs features, and there is no 'features' column. Record them (features= in "
            "Python), or choose a method that works on logits alone, such as ts."
        )
    if needs.old_and_new and not rows.dataset.is_class_incremental:
        raise UnsupportedError(
            f"{step.name} needs old and new classes, but all classes arrived together. If they did not, say "
            "so with --classes-per-state (new_classes= in Python); else choose another method, such as ts."
        )


def _check_rows(step: Step, rows: FitRows) -> None:
    needs = step.calibrator.needs
    gallery = gallery_to_read(step, rows)
    if gallery and "features" not in needs.optional and not rows.has_features_in(gallery):
        raise _no_rows(step, gallery, rows)
    scope = scope_to_read(step, rows)
    if scope and "rows" not in needs.optional and not rows.size(scope):
        raise _no_rows(step, scope, rows)
    if scope and not step.calibrator.ignores_prior:
        rows.require_prior()


def _no_rows(step: Step, scope: Scope, rows: FitRows) -> UnsupportedError:
    none = "there are none" if rows.dataset.weights is None else "there are none of positive weight"
    if scope in ("train", "exemplars"):
        wanted = "train rows" if scope == "train" else "exemplars (train rows with 'kept' set)"
        return UnsupportedError(f"{step.name} needs {wanted}, and {none}. Choose another method, such as ts.")
    return UnsupportedError(
        f"{step.name} needs labelled validation rows, and {none}. Add some, or turn a share of the "
        "test rows into validation rows with --holdout F, such as --holdout 0.2."
    )


def _check_logits(step: Step, rows: FitRows, *, follows_a_step: bool) -> dict[str, str]:
    wish = step.calibrator.needs.raw_logits
    if wish is None or (
        wish == "preferred" and len(rows.classes) == 2 and not rows.dataset.is_class_incremental
    ):
        return {}
    if follows_a_step or rows.dataset.kind != "logits":
        form = "normalised"
    elif (sample := rows.glimpse()).size and sample.max() <= 1e-5:
        form = "never positive, as log-probabilities and negative distances are"
    else:
        return {}
    if wish == "required":
        raise UnsupportedError(
            f"{step.name} needs raw logits, but these rows are {form}. "
            "Apply it first, to the model's own logits, or choose another method, such as th."
        )
    return {"logits": f"{step.name} is meant for raw logits, but these rows are {form}."}


def _check_memory(step: Step, rows: FitRows) -> None:
    n_classes = len(rows.classes)
    needed = step.calibrator.working_bytes(
        n_classes, rows.n_features if step.calibrator.needs.features else 0
    )
    if needed and needed > (available := machine_memory()):
        raise UnsupportedError(
            f"{step.name} would need about {needed / _GIB:,.0f} GiB of memory for {n_classes:,} classes, and "
            f"this machine has {available / _GIB:,.0f} GiB. Use svs, vs or ts, which need far less."
        )


def about_step(
    step: Step, scope: Scope | None, rows: FitRows, evidence: Evidence, fitted: Fitted
) -> dict[str, str]:
    own = dict(fitted.diagnostics.warnings)
    if scope is None or not len(evidence):
        return own
    caveats = {}
    if step.scope == "train" != scope and rows.inventory.has_older_validation:  # as the papers' runs have
        caveats["scope"] = f"there are no train rows, so {step.name} was fitted on validation rows."
    if dropped := rows.size(scope) - len(evidence):
        caveats["masked"] = f"left out {counted(dropped, 'row')} whose true class has a logit of -inf."
    if missing := _about_absent_classes(step, scope, rows, evidence):
        caveats["missing"] = missing
    if FEW_ROWS in own:
        more = _more_rows(scope, rows, np.ones(len(rows.classes), np.bool_))
        own[FEW_ROWS] += f" {more or 'More validation rows would help.'}"
    elif (convergence := fitted.diagnostics.convergence) and not convergence.converged:
        can_go_on = convergence.iterations >= getattr(step.calibrator, "max_iterations", np.inf)
        fix = f" Raise {step.name}.max_iterations with --set." if can_go_on else " Look for extreme logits."
        caveats["convergence"] = (
            f"{step.name} had not converged after {convergence.iterations} iterations.{fix}"
        )
    return caveats | own


def _about_absent_classes(step: Step, scope: Scope, rows: FitRows, evidence: Evidence) -> str | None:
    absent, fate = ~evidence.present, step.calibrator.absent_classes
    if not absent.any() or fate == "ignored" or (fate == "safe" and evidence.spans_the_groups):
        return None
    lack, more = f"the rows to fit on lack {evidence.classes.named(absent)}", _more_rows(scope, rows, absent)
    if fate == "suppressed":
        return f"{lack}, so the fit is biased against them. Use blend or auto, which are not. {more}".strip()
    if fate == "safe":
        return f"{lack}, so they cannot weigh those against the rest. {more}".strip()
    elsewhere = "blend is made for that." if evidence.lacks_old_classes else "More rows would help."
    return f"{lack}. {more or elsewhere}"


def _more_rows(scope: Scope, rows: FitRows, classes: Mask) -> str:
    """How to use the validation rows of `classes` that the scope leaves out, if there are any."""
    if not (unused := int(rows.left_out(scope)[classes].sum())):
        return ""
    flags = "+rc with --rc-fraction 1" if scope != "rc" else "--rc-fraction 1 (and no --rc-size)"
    return f"{flags} would add the {counted(unused, 'older validation row')} that this fit left out."


def about_chain(method: Method, steps: Sequence[FittedStep], rows: FitRows) -> dict[str, str]:
    caveats = _about_accuracy(steps, rows)
    is_wanted = rows.classes.prior_is_given and not (steps and rows.classes.prior_is_observed)
    if is_wanted and all(step.calibrator.ignores_prior for step in method.steps):
        caveats["prior"] = (
            "--prior has no say in which classes this predicts. Use blend or auto, which aim at it."
        )
    return caveats


def _about_accuracy(steps: Sequence[FittedStep], rows: FitRows) -> dict[str, str]:
    """Where test rows are like validation rows, a loss on these usually means the wrong prior."""
    if (
        not (rows.default_prior == "val" or rows.classes.prior_is_observed)
        or all(s.fitted.keeps_ranking for s in steps)
        or not rows.size("mem")
    ):
        return {}
    # Weighted to a prior that the user gave, since the rows' own frequencies are then beside the point.
    evidence = rows.read("mem", features=any(s.fitted.n_features for s in steps)).reweighted_to_prior()
    # A sample clears most fits, at a fraction of the cost. Among very many classes, one row of each will do.
    sample = evidence.subsample(_SAMPLE_SIZE, fewest=min(4, 1 + 999 // len(evidence.classes)))
    before, after = _accuracies(steps, sample)
    if before - after > _TOLERATED_DROP / 4 and sample is not evidence:
        before, after = _accuracies(steps, evidence)
    if before - after <= _TOLERATED_DROP:
        return {}
    fall = f"the fit lowers validation accuracy from {before:.1%} to {after:.1%}"
    if rows.classes.prior_is_given or not any(s.name == "th" for s in steps):
        return {"accuracy": f"{fall}, under the class frequencies that it aims at. Use auto or ts."}
    return {
        "accuracy": f"{fall}. If the validation rows have the class frequencies that you expect in use, "
        "aim at them with --prior val, or use ts. If you expect equal ones, say so with --prior uniform."
    }


def _accuracies(steps: Sequence[FittedStep], evidence: Evidence) -> tuple[float, float]:
    """Before and after the steps, in pieces, since the rows may be more than fit in memory."""
    hits = np.zeros(2)
    size = max(1, _PIECE_SIZE // len(evidence.classes))
    for start in range(0, len(evidence), size):
        piece = slice(start, start + size)
        outputs, labels, weights = (
            evidence.outputs.take(piece),
            evidence.labels[piece],
            evidence.weights[piece],
        )
        hits += [
            weights[side.logits.argmax(axis=1) == labels].sum() for side in (outputs, through(steps, outputs))
        ]
    return hits[0], hits[1]
