"""A state's model as a file, for deployment beside its calibrator."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from calib_cli.errors import InputError, concerning
from calib_cli.notices import some, warn

from .catalog import LEARNERS
from .datasets.images import Geometry
from .feed.augment import Normalise
from .hardware.world import on_cpu
from .learners import Learner
from .networks import Activations, Backbone
from .networks.base import features_from
from .networks.building import build_backbone, geometry_for, split_frozen
from .networks.identity import Identity
from .networks.pretrained.text import PretrainedText
from .settings import Settings, is_plugin
from .storage.snapshots import Snapshots
from .storage.tensors import read_tensors, write_tensors


class Model(nn.Module):
    """Gives the logits and features that the run stored for its state."""

    def __init__(
        self, learner: Learner, geometry: Geometry, class_names: Sequence[str], frozen: Backbone | None = None
    ) -> None:
        super().__init__()
        self.learner, self.frozen = learner, frozen
        self.class_names = list(class_names)
        self.geometry = geometry
        self.normalise = Normalise(learner.settings, geometry.channels)

    def forward(self, pixels: Tensor | Sequence[str]) -> Activations:
        """From images as `geometry.fit` returns them, (n, side, side, channels); texts; or embeddings."""
        backbone = self.frozen or self.learner.network.backbone
        if isinstance(backbone, PretrainedText):
            assert not isinstance(pixels, Tensor), "this model takes texts"
            texts = [pixels] if isinstance(pixels, str) else pixels
            inputs = backbone.tokenize(texts).to(self.normalise.gain.device)
        else:
            inputs = torch.as_tensor(pixels)
            inputs = inputs.float() if isinstance(backbone, Identity) else self.normalise(inputs)
        outputs = self.learner.network(inputs if self.frozen is None else features_from(self.frozen, inputs))
        layer, n_seen = self.learner.calibration, len(self.class_names)
        logits = layer(self.learner.predict(outputs, layer.n_inputs(n_seen)))
        return Activations(logits[:, :n_seen], outputs.features)


def save_model(path: Path, model: Model, all_class_names: Sequence[str], snapshots: Snapshots | None) -> None:
    content = {
        "settings": model.learner.settings.as_json(),
        "channels": model.geometry.channels,
        "class_names": list(all_class_names),
        "n_seen": len(model.class_names),
        "learner": on_cpu(model.learner.state_dict()),
    }
    if snapshots is not None:
        content["snapshot"] = snapshots.take()
    if model.frozen is not None and not model.learner.settings.is_pretrained:  # its revision names the others
        content["frozen"] = on_cpu(model.frozen.state_dict())
    write_tensors(path, content)


def load_model(
    path: str | os.PathLike[str],
    *,
    learner: type[Learner] | None = None,
    network: type[Backbone] | None = None,
) -> Model:
    """Load a file that `--keep-weights` wrote, in evaluation mode on the CPU.

    A file never causes an import, so a run with your own learner or network needs those classes here.
    A pretrained network is fetched as it was for the run: by its name and revision, as safetensors.
    """
    content = read_tensors(Path(path))
    if "settings" not in content:
        raise InputError(f"{path} is not a state's model. Give a file from a run's weights/ folder.")
    settings = Settings.from_json(content["settings"])
    for kind, given, name in (("learner", learner, settings.learner), ("network", network, settings.network)):
        if given is None and is_plugin(name):
            raise InputError(f"{path} was trained with {name}. Pass that class as `{kind}=`.")
    channels, names = content["channels"], content["class_names"]
    backbone = build_backbone(settings, channels, network)
    frozen, inner = split_frozen(settings, backbone)
    if "frozen" in content:
        backbone.load_state_dict(content["frozen"])
    learner = learner or LEARNERS.load(settings.learner, Learner)
    trained = learner(settings, inner, len(names))
    if "snapshot" in content:
        with concerning(path):
            Snapshots(trained).restore(content["snapshot"], content["learner"], torch.device("cpu"))
        if lost := content["snapshot"]["lost"]:
            warn(f"{path} could not hold {some(lost)}, so the model fails if it predicts with that.")
    else:
        trained.load_state_dict(content["learner"])
    return Model(trained, geometry_for(settings, channels), names[: content["n_seen"]], frozen).eval()
