"""Everything that can be settled, and can go wrong, before the first epoch."""

import hashlib
import json
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch

from calib_cli.errors import InputError
from calib_cli.fitting.method import parse_method
from calib_cli.notices import counted, note, warn

from ..catalog import DATASETS, LEARNERS, NETWORKS
from ..datasets import Embeddings, Examples, Images, Texts
from ..datasets.images import Geometry
from ..datasets.opening import dataset_of, open_examples
from ..feed.loader import Loader, unreadable_error
from ..learners import Learner
from ..learners.joint import Joint
from ..model_files import takes_text
from ..networks import Backbone
from ..networks.building import build_backbone, geometry_for, split_frozen
from ..networks.pretrained.text import PretrainedText
from ..seeding import seed_for, seed_global_generators
from ..settings import TCIL, Settings, TrainingJob
from ..stream import Stream, build_stream
from .progress import progress_bar


@dataclass(frozen=True)
class Plan:
    examples: Examples
    geometry: Geometry  # of images; of embeddings, `channels` is the width
    stream: Stream
    learner: Learner
    frozen: Backbone | None  # which stands before the learner, and not inside it
    data_digest: str  # the same for every seed and wherever the data lies

    @property
    def inputs(self) -> Images | Texts | Embeddings:
        return self.examples.inputs

    @property
    def settings(self) -> Settings:
        """With all that the learner declares, those at their default too."""
        settings = self.learner.settings
        return replace(settings, of_learner=tuple(self.learner.own_settings(settings).items()))

    @property
    def backbone(self) -> Backbone:
        return self.frozen or self.learner.network.backbone


def make_plan(job: TrainingJob, workers: int, *, check_images: bool = False) -> Plan:
    settings = job.settings
    learner_type = LEARNERS.load(settings.learner, Learner)
    examples = open_examples(settings, job.environment)
    if reason := learner_type.objection(settings, domain_incremental=examples.domains is not None):
        raise InputError(f"{settings.learner} cannot do this run: {reason}")

    inputs = examples.inputs
    _check_network(settings, inputs)
    geometry = geometry_for(settings, _channels(settings, inputs))
    stream = build_stream(dataset_of(settings), examples)
    _announce(settings, examples, stream)
    if isinstance(inputs, Images) and (check_images or settings.skip_unreadable):
        with closing(Loader(inputs, replace(geometry, shrinks=False), workers)) as loader:
            stream = _readable(stream, loader, skip=settings.skip_unreadable)
    if issubclass(learner_type, Joint):
        stream = stream.merged()
    _check_states(stream, job)

    torch.manual_seed(seed_for(settings.seed, "weights"))
    if settings.has_own_code:
        seed_global_generators(settings.seed)
    backbone = build_backbone(settings, geometry.channels)
    if isinstance(inputs, Texts) and isinstance(backbone, PretrainedText):
        _warn_of_long_texts(backbone, [inputs.values[index] for index in stream.all_rows()])
    frozen, inner = split_frozen(settings, backbone)
    settings = replace(settings, memory=settings.memory_for(len(stream.class_names)))
    learner = learner_type(settings, inner, len(stream.class_names))
    return Plan(examples, geometry, stream, learner, frozen, _digest(examples))


def _check_network(settings: Settings, inputs: Images | Texts | Embeddings) -> None:
    takes: type = Texts if takes_text(settings) else Images
    if settings.network == "none":
        takes = Embeddings
    if not isinstance(inputs, takes):
        has = next(kind for kind in (Images, Texts, Embeddings) if isinstance(inputs, kind))
        raise InputError(
            f"{settings.dataset} holds {has.__name__.lower()}, but the network {settings.network} takes "
            f"{takes.__name__.lower()}. Leave out --network, or choose another."
        )
    if takes is Texts and settings.calibrate == TCIL:
        raise InputError("--calibrate tcil perturbs images, and cannot perturb text. Use --calibrate ts.")
    if settings.freeze and settings.network in NETWORKS.entries and takes is Images:
        warn(f"{settings.network} is frozen at its random weights. Give --network a pretrained one.")


def _channels(settings: Settings, inputs: Images | Texts | Embeddings) -> int:
    if isinstance(inputs, Embeddings):
        return int(inputs.values.shape[1])
    if isinstance(inputs, Texts):
        return 1
    channels = max(inputs.channels(), len(settings.mean), len(settings.std), 3 * settings.is_pretrained)
    if not {len(settings.mean), len(settings.std)} <= {1, channels}:
        raise InputError(f"{settings.dataset} has {channels} channels. Give mean and std one number each.")
    return channels


def _announce(settings: Settings, examples: Examples, stream: Stream) -> None:
    """What the user could not know of how their own data is used."""
    if examples.domain_names:
        used = ", ".join(examples.domain_names[: settings.states])
        n_unused = len(examples.domain_names) - settings.states
        unused = f", without the other {n_unused}" if n_unused else ""
        note(f"The domains arrive as {used}{unused}.")
    if settings.imbalance != "none" and settings.dataset not in DATASETS.entries:
        whole = build_stream(dataset_of(replace(settings, imbalance="none")), examples)
        kept, offered = (len(s.rows("train")) + len(s.rows("val")) for s in (stream, whole))
        if kept < offered:
            warn(
                f"The {settings.imbalance} imbalance keeps {kept:,} of the {offered:,} examples of "
                f"{settings.dataset} that are not for testing. --imbalance none keeps them all."
            )


def _warn_of_long_texts(backbone: PretrainedText, texts: list[str]) -> None:
    if n_cut := backbone.count_too_long(texts):
        warn(f"The network reads {backbone.max_tokens} tokens, which cuts short {counted(n_cut, 'text')}.")


def _readable(stream: Stream, loader: Loader, *, skip: bool) -> Stream:
    ids, done = stream.all_rows(), 0
    failures: dict[int, str] = {}
    with progress_bar() as bar:
        for size, found in loader.check(ids):
            failures |= found
            done += size
            bar("Checking images", done / len(ids))
    if not failures:
        return stream
    if not skip:
        raise unreadable_error(failures)
    warn(f"Skipped {counted(len(failures), 'unreadable image')}. The first: {next(iter(failures.values()))}.")
    return stream.without(np.array(list(failures)))


def _check_states(stream: Stream, job: TrainingJob) -> None:
    method = job.settings.calibrate
    if method and method != TCIL and not stream.class_origin.any():
        for step in parse_method(method).steps:
            if step.calibrator.needs.old_and_new:
                raise InputError(
                    f"{step.name} needs old and new classes, but all arrive together. Use --calibrate ts."
                )
    for state in stream.states:
        needs = {"training": state.train, "test": stream.rows("test", state.number)}
        if job.settings.calibrate is not None:
            needs["validation"] = state.val
        for kind, ids in needs.items():
            if not len(ids):
                raise InputError(
                    f"{job.environment.data_dir} leaves state {state.number} with no {kind} examples. "
                    "Add some, or lower --states."
                )


def _digest(examples: Examples) -> str:
    digest = hashlib.sha256(json.dumps(list(examples.class_names)).encode())
    digest.update(examples.labels.astype("<i8").tobytes() + examples.is_test.tobytes())
    return digest.hexdigest()[:16]
