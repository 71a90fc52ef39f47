"""The training loop: states, epochs and steps, with a checkpoint possible before any step.

The learning rate, weight decay and early stopping are functions of the run so far, and so need no saving.
"""

import copy
import math
import signal
import threading
import time
from collections.abc import Sequence
from types import FrameType
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from calib_cli.errors import CalibError, InputError
from calib_cli.notices import note, warn

from ..arrays import Ints
from ..feed.base import steps_of
from ..seeding import rng_for, seed_for
from ..settings import TCIL, Environment, Settings
from ..storage.folder import RunFolder
from ..stream import TrainingState
from ..weights import Model, save_model
from .calibrating import refit
from .checkpoint import (
    Position,
    lost_parts,
    restore_checkpoint,
    restore_end_of_state,
    salvage,
    save_checkpoint,
    save_end_of_state,
    why_lost,
)
from .dump import dump_state
from .engine import Engine
from .plan import Plan
from .progress import Bar
from .tcil import tcil_temperature

_POLL_STEPS = 16  # between two looks at the clock and the signals, on which all processes must agree


class Loop:
    def __init__(
        self,
        engine: Engine,
        plan: Plan,
        folder: RunFolder,
        environment: Environment,
        record: dict[str, Any],
        bar: Bar,
    ) -> None:
        self.engine, self.stream, self.folder, self.environment = engine, plan.stream, folder, environment
        self.plan, self.record, self.bar = plan, record, bar
        self.learner, self.settings, self.world = engine.learner, engine.settings, engine.world
        self.stop_request = StopRequest()
        self.position = Position()
        self.lost: list[str] = []  # what the last checkpoint could not hold
        self.saved_at = time.monotonic()
        new = np.array([len(state.train) for state in self.stream.states])
        budgets = [self.settings.memory_for(state.n_old) for state in self.stream.states]
        self.epochs = [self.settings.in_state(number).epochs for number in range(len(new))]
        self.work = (new + np.minimum(new.cumsum() - new, budgets)) * self.epochs  # rows, by state

    def run(self) -> None:
        self._resume()
        with self.stop_request:
            for state in self.stream.states[self.position.state :]:
                if not self.position.started:
                    self._start_state(state)
                while self.learner.takes_steps and self._has_epochs_left():
                    self._train_epoch(state)
                self._end_state(state)
        self._redo_damaged_parts()

    def _has_epochs_left(self) -> bool:
        is_out_of_patience = self.settings.patience in epochs_since_best(self.position.val_losses)
        return self.position.epoch < self.epochs[self.position.state] and not is_out_of_patience

    def _resume(self) -> None:
        # Only the writer reads, so the other machines need not see the run's folder.
        checkpoint, lost = self.world.from_writer(
            lambda: salvage(self.folder, len(self.stream.states), features=self.settings.features)
        )
        self._store_again(lost)
        if checkpoint is not None:
            self.position = restore_checkpoint(checkpoint, self.engine)
            self._note(f"Resuming at state {self.position.state}, epoch {self.position.epoch + 1}.")

    def _redo_damaged_parts(self) -> None:
        """Parts may have come to harm during the run, too."""
        lost = lost_parts(self.folder, len(self.stream.states), features=self.settings.features)
        states = self.world.from_writer(lambda: list(lost))
        try:
            self._store_again(states)
        except InputError as error:
            raise CalibError(
                f"part of {self.folder.path} is lost. The same command makes it again."
            ) from error

    def _store_again(self, states: list[int]) -> None:
        for number in states:
            self._store(self.stream.states[number], restore_end_of_state(self.folder, self.engine, number))

    def _start_state(self, state: TrainingState) -> None:
        torch.manual_seed(seed_for(self.settings.seed, "state", state.number, self.world.rank))
        if self.settings.head == "growing":
            self.learner.network.head.renew(slice(state.n_old, state.n_seen))
        self.engine.feed.start_state()
        self.learner.start_state(state, self.engine.score)
        self.world.broadcast(self.learner)
        self.engine.reset_optimiser(weight_decay(self.settings, state.number, len(self.stream.states)))
        self.position.started = True

    def _train_epoch(self, state: TrainingState) -> None:
        settings, position, world = self.settings, self.position, self.world
        ids, rng = self._draw_epoch(state)
        steps = steps_of(ids, settings.batch_size, world.rank, world.size)
        seeds = (rng.integers(2**62, size=len(steps)) + world.rank).tolist()
        rate = learning_rate(settings.in_state(state.number), position.epoch, position.val_losses)
        if position.step == 0:
            self.engine.start_epoch(rate)
        else:  # the checkpoint has given each module its mode
            self.engine.set_rate(rate)
        total_loss = torch.zeros((), device=self.engine.hardware.device)
        for batch in self.engine.feed.batches(steps[position.step :], seeds[position.step :]):
            total_loss += self.engine.step(state, batch)
            position.step += 1
            if position.step % _POLL_STEPS == 1 or (self.stop_request.signal and world.size == 1):
                self._show(state, position.step / len(steps))
                self._poll(total_loss)
        self._check_finite(total_loss)
        if settings.schedule == "plateau" or settings.patience is not None:
            self._validate(state)
        position.epoch, position.step = position.epoch + 1, 0
        position.epoch_ids = position.epoch_rng = None

    def _draw_epoch(self, state: TrainingState) -> tuple[Ints, np.random.Generator]:
        """The epoch's ids and its generator. The learner is asked once, however often the run resumes."""
        learner, position = self.learner, self.position
        rng = rng_for(self.settings.seed, "epoch", state.number, position.epoch)
        if position.epoch_ids is not None and position.epoch_rng is not None:
            rng.bit_generator.state = position.epoch_rng
            return position.epoch_ids.numpy(), rng
        ids = learner.epoch(state, rng)
        position.epoch_ids, position.epoch_rng = torch.from_numpy(ids.copy()), rng.bit_generator.state
        counts = [
            learner.weight_of_part(part) * np.bincount(state.labels[rows], minlength=state.n_seen)
            for part, rows in enumerate(ids)
        ]
        position.draws.append(np.sum(counts, axis=0).tolist())
        return ids, rng

    def _validate(self, state: TrainingState) -> None:
        """Only on the rows that the budget allows: this state's, and those in memory."""
        ids = np.concatenate([state.val, self.learner.held_out])
        if not len(ids):
            return
        self.world.broadcast(self.learner.network)
        logits = self.engine.score(ids).logits.to(self.engine.hardware.device)
        logits = self.engine.training_logits(state, logits).cpu()
        loss = functional.cross_entropy(logits, torch.from_numpy(state.labels[ids]))
        losses = self.position.val_losses
        losses.append(self.world.from_writer(loss.item))
        if self.settings.patience is not None and epochs_since_best(losses)[-1] == 0:
            self.position.best_weights = copy.deepcopy(self.learner.network.state_dict())
            self.position.best_own = [parameter.detach().clone() for parameter in self.engine.own_parameters]

    def _end_state(self, state: TrainingState) -> None:
        learner, engine = self.learner, self.engine
        if self.position.best_weights is not None:
            learner.network.load_state_dict(self.position.best_weights)
            for parameter, best in zip(engine.own_parameters, self.position.best_own, strict=False):
                parameter.data.copy_(best)
        self.world.broadcast(learner)
        self._check_finite(engine.score(state.train[:2]).logits)  # no loss has seen the last update
        trained_on = np.concatenate([state.train, learner.exemplars])
        draws = self.position.draws
        learner.drawn_counts = np.mean(draws, axis=0).round(3) if draws else None
        learner.end_state(state, engine.score)
        if self.settings.calibrate is not None:
            self._calibrate(state, trained_on)
        self.world.broadcast(learner)

        accuracy = self._store(state, trained_on)
        if learner.takes_steps:  # or else its statistics may take gigabytes, and are soon worked out again
            save_end_of_state(self.folder, engine, state.number, trained_on)
        self.position = Position(state=state.number + 1)
        self._save()  # commits the part
        self._note(f"State {state.number}: {state.n_seen} classes, test accuracy {accuracy:.1%}.")
        if state.number + 1 < len(self.stream.states):
            self._poll(torch.zeros(()))

    def _store(self, state: TrainingState, trained_on: Ints) -> float:
        """Write the state's outputs, and its model if asked to. Returns the test accuracy."""
        part, names = self.folder.part(state.number), self.stream.class_names
        accuracy = dump_state(part, self.record, self.engine, self.stream, state, trained_on)
        if self.environment.keep_weights:
            model = Model(self.learner, self.plan.geometry, names[: state.n_seen], self.plan.frozen)
            path, snapshots = self.folder.weights(state.number), self.engine.snapshots
            self.world.from_writer(lambda: save_model(path, model, names, snapshots))
        return accuracy

    def _calibrate(self, state: TrainingState, trained_on: Ints) -> None:
        if self.settings.calibrate == TCIL:
            temperature, step = tcil_temperature(self.engine, state)
            self.learner.calibration.set_temperature(temperature, state.n_seen)
            self._note(f"T-CIL in state {state.number}: temperature {temperature:.6g}, step {step:.3g}.")
        else:
            refit(self.engine, self.stream, state, trained_on)

    def _poll(self, total_loss: Tensor) -> None:
        is_due = time.monotonic() - self.saved_at >= self.environment.checkpoint_seconds
        signals, dues = zip(*self.world.gather((self.stop_request.signal, is_due)), strict=True)
        if any(signals) or any(dues):
            self._check_finite(total_loss)
            self._save()
        if any(signals):
            advice = "" if self.lost else " The same command resumes the run."
            self._note(f"Stopped in state {self.position.state}.{advice}")
            stop(max(signals))

    def _save(self) -> None:
        lost = save_checkpoint(self.folder, self.engine, self.position)
        if lost and not self.lost and self.world.is_writer:
            warn(f"If this run is stopped it cannot be resumed: {why_lost(lost)}")
        self.lost = lost
        self.saved_at = time.monotonic()

    def _check_finite(self, values: Tensor) -> None:
        if all(self.world.gather(bool(values.isfinite().all()))):
            return
        state = self.position.state
        epoch = min(self.position.epoch + 1, self.epochs[state])
        kept = f" The finished states are kept in {self.folder.path}." if state else ""
        raise CalibError(
            f"the loss became NaN or infinite in state {state}, epoch {epoch}. Try a lower --lr"
            f"{', or --amp off' if self.engine.hardware.half else ''}.{kept}"
        )

    def _show(self, state: TrainingState, share_of_epoch: float) -> None:
        epoch, epochs = self.position.epoch, self.epochs[state.number]
        done = self.work[: state.number].sum() + self.work[state.number] * (epoch + share_of_epoch) / epochs
        self.bar(f"State {state.number}, epoch {epoch + 1}/{epochs}", done / self.work.sum())

    def _note(self, message: str) -> None:
        if self.world.is_writer:
            note(message)


def learning_rate(settings: Settings, epoch: int, losses: Sequence[float]) -> float:
    """The rate of `epoch`, counted from 0, given the validation loss after each epoch before it."""
    match settings.schedule:
        case "constant":
            return settings.lr
        case "cosine":
            return _cosine(settings, epoch / settings.epochs)
        case "restarts":
            return _cosine(settings, epoch % settings.restart_epochs / settings.restart_epochs)
        case "steps":
            drops = sum(epoch >= milestone for milestone in settings.milestones)
        case "plateau":
            drops = sum(n > 0 and n % settings.plateau_epochs == 0 for n in epochs_since_best(losses))
    return max(settings.lr * settings.lr_factor**drops, settings.min_lr)


def _cosine(settings: Settings, share: float) -> float:
    return settings.min_lr + (settings.lr - settings.min_lr) * (1 + math.cos(math.pi * share)) / 2


def weight_decay(settings: Settings, state: int, n_states: int) -> float:
    """BiC's authors decay more while there are fewer classes, and as stated only in the last state."""
    return settings.weight_decay * (n_states / (state + 1) if settings.decay_by_state else 1)


def epochs_since_best(losses: Sequence[float]) -> list[int]:
    """After each epoch, how many have passed since the lowest loss so far."""
    best, waits = 0, []
    for epoch, loss in enumerate(losses):
        if loss < losses[best]:
            best = epoch
        waits.append(epoch - best)
    return waits


class StopRequest:
    """Turns Ctrl-C and SIGTERM into a request to stop at the next step.

    Inside its block, the first signal is only noted, and a second Ctrl-C stops the process at once.
    """

    def __init__(self) -> None:
        self.signal = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {n: signal.signal(n, self._note) for n in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # Only Ctrl-C insists: a scheduler and torchrun may each send their own SIGTERM.
        if self.signal and number == signal.SIGINT:
            stop(number)
        self.signal = number


def stop(number: int) -> NoReturn:
    """End with the status that a shell gives to that signal."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
