"""`calib.record`."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any

from ..errors import InputError, concerning
from ..notices import some
from ..store.recorder import Recorder
from .head import HeadInput, evaluating, unwrapped

_LABELS = ("labels", "label", "targets", "target", "y")
_PER_ROW = ("sample_ids", "origin", "kept", "extras")  # arguments of `Recorder.add`, which a batch may hold


def record(
    target: str | os.PathLike[str] | Recorder,
    model: Any,
    *,
    train: Iterable[Any] | None = None,
    val: Iterable[Any] | None = None,
    test: Iterable[Any] | None = None,
    state: int = 0,
    features: Any = True,
    class_names: Iterable[object] | None = None,
    run: Mapping[str, Any] | None = None,
) -> None:
    """Run a PyTorch model over data loaders, and record its logits and penultimate features.

        calib.record("logits.parquet", model, val=val_loader, test=test_loader)

    A batch is `(inputs, labels, ...)`, `(index, inputs, labels)`, inputs alone, or a mapping of the model's
    keyword arguments and `labels`, as in Transformers. A mapping may also hold the `sample_ids`, `origin`,
    `kept` and `extras` of `Recorder.add`. Batches are moved to the model's device, and the model is left in
    the mode it was in. A split may be a list of `DataLoader`s, such as one for each task.

    Args:
        target: The file to write, or an open `Recorder` to add a state to.
        model: It returns logits, a list of task heads' logits, a tuple that starts with either, or a dict or
            an object that has `logits`. It may be under `torch.compile` or `DataParallel`.
        train: Training examples, which `nem` and `blend` describe the classes by, and `th` counts. Unless
            their batches say which are `kept`, all count as exemplars.
        features: The layer whose input they are, or its name. By default, the one that makes the logits.
            False stores none.
        class_names: For a new file. By default those of a Transformers model's configuration.
        run: For a new file, its settings, such as `{"learner": "foster", "seed": 1}`. Tables average the
            runs that differ only in `seed`.
    """
    import torch

    loaders = {name: it for name, it in (("train", train), ("val", val), ("test", test)) if it is not None}
    if not loaders:
        raise InputError("there is nothing to record. Give a data loader as train=, val= or test=.")
    if isinstance(target, Recorder) and (class_names is not None or run is not None):
        raise InputError("class_names and run go with a path. Give them to the Recorder as you create it.")
    inner = unwrapped(model)
    takes_hooks = not any(isinstance(module, torch.jit.ScriptModule) for module in model.modules())
    names = _configured_names(inner) if class_names is None else class_names
    device = next((tensor.device for tensor in chain(model.parameters(), model.buffers())), None)
    opened = (
        nullcontext(target) if isinstance(target, Recorder) else Recorder(target, run=run, class_names=names)
    )
    with opened as recorder, evaluating(model, features) as head, evaluating(model, takes_hooks) as layers:
        last_head, highest = 0, -1  # the first column of the one, and the label
        for split, loader in loaders.items():
            for batch in _batches(loader):
                with concerning(recorder.path):
                    inputs, about = _unpacked(batch)
                    output = _output(inner, _moved(inputs, device))
                    scores = _scores(output, about.get("labels", ()), head, layers)
                recorder.add(state=state, split=split, **scores, **{"kept": split == "train"} | about)
                if isinstance(heads := _logits(output), list) and _is_whole(about.get("labels")):
                    last_head = sum(each.shape[1] for each in heads[:-1])
                    highest = max([highest, *about["labels"].tolist()])
        if 0 <= highest < last_head:
            raise InputError(
                f"{recorder.path}: the model returns a list of heads, and no label falls in the last, which "
                "may be an auxiliary one. Wrap it in a module that returns the logits alone, or "
                "torch.cat(heads, dim=1). Labels must number the classes of all tasks together."
            )


def _configured_names(model: Any) -> list[str] | None:
    names = getattr(getattr(model, "config", None), "id2label", None) or {}
    are_placeholders = all(name == f"LABEL_{index}" for index, name in names.items())
    return None if are_placeholders or len(names) < 2 else [names[index] for index in sorted(names)]


def _batches(loaders: Iterable[Any]) -> Iterator[Any]:
    """Of one loader, or of a list with one for each task."""
    from torch.utils.data import DataLoader

    for item in [loaders] if isinstance(loaders, DataLoader) else loaders:
        yield from _unshuffled(item) if isinstance(item, DataLoader) else [item]


def _unshuffled(loader: Any) -> Any:
    """A row's number is its id, and so must mean the same example in every state and run."""
    from torch.utils.data import DataLoader, RandomSampler

    is_shuffled = type(loader.sampler) is RandomSampler and len(loader.sampler) == len(loader.dataset)
    if type(loader) is not DataLoader or not is_shuffled:
        return loader
    same = ("batch_size", "collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context")
    return DataLoader(loader.dataset, **{name: getattr(loader, name) for name in same})


def _unpacked(batch: Any) -> tuple[Any, dict[str, Any]]:
    """The model's inputs, and arguments of `Recorder.add`."""
    if isinstance(batch, Mapping):
        about = {key: batch[key] for key in _PER_ROW if key in batch}
        label = next((key for key in _LABELS if key in batch), None)
        inputs = {key: value for key, value in batch.items() if key not in (label, *_PER_ROW)}
        if label:
            about["labels"] = batch[label]
        if len(inputs) == 1:  # which needs no name
            return next(iter(inputs.values())), about
        return inputs, about
    if isinstance(batch, tuple | list):
        if len(batch) > 2 and _is_whole(batch[0]):
            batch = _without_index(batch)
        return batch[0], ({"labels": batch[1]} if len(batch) > 1 else {})
    return batch, {}


def _without_index(batch: Sequence[Any]) -> Sequence[Any]:
    """The index is no id: it is a place in a data set that may be built anew in each state."""
    if len(batch) == 3 and not _is_column(batch[1]) and _is_column(batch[2]):
        return batch[1:]
    raise InputError(
        f"a batch has {len(batch)} parts and starts with one whole number a row, which may be an index or "
        "the input. Yield (inputs, labels)."
    )


def _is_whole(values: Any) -> bool:
    """Whether it is a tensor of one integer a row."""
    return getattr(values, "ndim", 0) == 1 and "int" in str(values.dtype)


def _is_column(values: Any) -> bool:
    return hasattr(values, "shape") and tuple(values.shape[1:]) in ((), (1,))


def _moved(inputs: Any, device: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {key: _moved(value, device) for key, value in inputs.items()}
    if isinstance(inputs, tuple | list):
        return [_moved(value, device) for value in inputs]
    return inputs.to(device) if hasattr(inputs, "to") and device is not None else inputs


def _output(model: Any, inputs: Any) -> Any:
    if not isinstance(inputs, Mapping):
        return model(inputs)
    try:
        inspect.signature(model.forward).bind(**inputs)
    except TypeError as error:
        raise InputError(
            f"the batch's {some(list(inputs))} are not the model's arguments: {error}. Yield "
            "(inputs, labels), or put what the model does not take under 'extras'."
        ) from error
    return model(**inputs)


def _logits(output: Any) -> Any:
    """A tensor, or a list of them."""
    if isinstance(output, Mapping):
        if "logits" not in output:
            raise InputError(
                f"the model returns no logits, only {some(list(map(str, output)))}. Wrap it in a module that "
                "returns them as a tensor, or under the key 'logits'."
            )
        return _logits(output["logits"])
    output = getattr(output, "logits", output)
    if isinstance(output, tuple) and output:
        return _logits(output[0])
    if isinstance(output, list) and len(output) == 1:
        return _logits(output[0])
    if not (hasattr(output, "ndim") or (isinstance(output, list) and output)):
        raise InputError("the model returns no logits. Wrap it in a module that returns them as a tensor.")
    return output


def _scores(output: Any, labels: Any, head: HeadInput | None, layers: HeadInput | None) -> dict[str, Any]:
    """The logits and the features in a model's output. `layers` has listened to all with a weight matrix."""
    import torch

    logits = _logits(output)
    parts = logits if isinstance(logits, list) else output if type(output) is tuple else ()
    if layers is not None and layers.starts_with_features(parts):
        raise InputError(
            "the model's first output is the input of the layer that makes another, as in (features, "
            "logits). Wrap it in a module that returns the logits first."
        )
    are_heads = layers is not None and layers.are_heads(parts)
    returned = output.get("features") if isinstance(output, Mapping) else None
    if isinstance(logits, list):
        if not are_heads:
            raise InputError(
                f"the model returns a list of {len(logits)} that are not plainly task heads, each a layer's "
                "output for the same features. Wrap it in a module that returns the logits alone, or "
                "torch.cat(heads, dim=1)."
            )
        return {"logits": torch.cat(logits, dim=1), "features": head and head.features_of(logits[0])}
    if logits.ndim < 2 and len(labels) == 1:  # the model squeezed a lone row
        logits = logits.reshape(1, -1)
    is_one_of_several = are_heads and len(parts) > 1 and logits.ndim == 2 and _is_whole(labels)
    if is_one_of_several and labels.max() >= max(logits.shape[1], 2):
        raise InputError(
            f"the model returns a tuple of {len(parts)} heads, and the labels go beyond the first. Return "
            "task heads as a list, or else the logits alone."
        )
    return {"logits": logits, "features": head and head.features_of(logits, returned)}
