"""A traced calibration as an ONNX model: by itself, or at the end of the user's own."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..classes.names import are_counting, order_by_name
from ..errors import InputError, concerning
from ..layout import Kind
from ..notices import note
from ..store.remote import shown
from .onnx_host import Host, Scores, read_model
from .program import FEATURES, GROUP, LOG_PROBABILITIES, LOGITS, Servable, trace
from .tracing import Node, Symbol, in_order

_OPSET, _IR_VERSION = 17, 8  # of 2022, which every runtime in use has
_BATCH = "batch"
_METHOD = "calib.method"
_AXIS_AS_ATTRIBUTE = {"ArgMax", "ArgMin", "Concat", "GatherElements", "LogSoftmax", "ScatterElements"}


def standalone(calibration: Servable, kind: Kind) -> onnx.ModelProto:
    width = len(calibration.layout.labels) or (1 if calibration.layout.one_column else calibration.n_classes)
    widths = {LOGITS: width}
    if calibration.n_features:
        widths[FEATURES] = calibration.n_features
    inputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [_BATCH, w]) for n, w in widths.items()]
    model = helper.make_model(
        helper.make_graph([], "calibration", inputs, []),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="calib",
    )
    sources = {name: name for name in widths} | _group_input(model, calibration, _BATCH)
    _add(model, _results(calibration, kind, width), sources, _BATCH)
    _describe(model, calibration, kind)
    return model


def appended(
    calibration: Servable, onto: Any, kind: Kind | None, logits: str | None, features: str | None
) -> onnx.ModelProto:
    """A copy of a model, or of its file, with further outputs. `logits` and `features` name its tensors."""
    if features is not None and calibration.n_features is None:
        raise InputError(f"the calibrator ({calibration.method}) reads no features. Leave out --features.")
    is_loaded = isinstance(onto, onnx.ModelProto)
    with concerning("the model" if is_loaded else shown(onto)):
        host = Host(onto if is_loaded else read_model(onto))
        if any(entry.key == _METHOD for entry in host.model.metadata_props):
            raise InputError("it holds a calibrator already. Append to the model as it was before.")
        scores, kind, width = _scores_to_read(host, calibration, logits, kind)
        sources = {LOGITS: host.as_matrix(scores.name, LOGITS, width)}
        if calibration.n_features is not None:
            features = host.features(features, scores.name, calibration.n_features)
            sources[FEATURES] = host.as_matrix(features, FEATURES, calibration.n_features)
        with_features = f", and its '{features}' as the features" if features else ""
        note(f"Reading the model's '{scores.name}' as {kind}{with_features}.")
        own_names = None if calibration.layout.labels else host.class_names(calibration.n_classes, scores)
        are_named = own_names is not None and not are_counting(own_names)
        calibration.check_order(one_column=width == 1, are_named=are_named)
        order = _columns_of_classes(own_names, calibration.class_names)
        results = _results(calibration, kind, width, order)
        for name in [*results, *[GROUP] * bool(calibration.group_names)]:
            host.free_name(name)
    sources |= _group_input(host.model, calibration, scores.batch)
    _add(host.model, results, sources, scores.batch)
    _describe(host.model, calibration, kind, order)
    return host.model


def _group_input(model: onnx.ModelProto, calibration: Servable, batch: str | int | None) -> dict[str, str]:
    """Add it if the calibration has groups, and return it as a source."""
    if not calibration.group_names:
        return {}
    model.graph.input.append(helper.make_tensor_value_info(GROUP, TensorProto.INT64, [batch]))
    return {GROUP: GROUP}


def _scores_to_read(
    host: Host, calibration: Servable, name: str | None, kind: Kind | None
) -> tuple[Scores, Kind, int]:
    """With their kind and width, which are as fitted where neither the user nor the graph tells."""
    n_scores = len(calibration.layout.labels) or calibration.n_classes
    scores, fitted_on = host.scores(name, n_scores), calibration.input_kind
    if kind is None:
        name, kind = host.ending(scores.name).tensor_to_read(fitted_on, calibration.n_classes)
        scores = host.scores(name, n_scores)
    if kind is None:
        kind = fitted_on
        note(f"The graph does not tell what '{scores.name}' holds. If it is not {kind}, give --kind.")
    if calibration.layout.labels:
        return scores, kind, n_scores
    one_column = calibration.layout.one_column
    width = scores.width or (1 if one_column and kind == fitted_on else calibration.n_classes)
    if one_column and kind == fitted_on == "logits" and width == 2:
        raise InputError(
            f"the calibrator was fitted on one logit a row, but '{scores.name}' has two, and that may have "
            "been either or their difference. Name it with --logits NAME, or fit on both."
        )
    return scores, kind, width


def _columns_of_classes(own: list[str] | None, class_names: list[str]) -> list[int] | None:
    """Of a model that names its classes, and has them in another order than the calibrator."""
    if own is None or are_counting(class_names):  # one side tells only the order
        return None
    return order_by_name(own, class_names, renaming=all(map(str.isdecimal, own)))


def _results(calibration: Servable, kind: Kind, width: int, order: list[int] | None = None) -> dict[str, Any]:
    """In the order of the model's own columns."""
    traced = trace(calibration, kind, width, order)
    results = {"probabilities": np.exp(traced.pop(LOG_PROBABILITIES)), **traced}
    if order is None:
        return results
    back = np.argsort(order).tolist()
    return {name: value[:, back] if len(value.shape) == 2 else value for name, value in results.items()}


def _add(
    model: onnx.ModelProto, results: Mapping[str, Symbol], sources: Mapping[str, str], batch: str | int | None
) -> None:
    """Add the nodes and the outputs. `sources` names the tensor that feeds each input."""
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    names: dict[Node, str] = {}
    for position, node in enumerate(in_order([symbol.node for symbol in results.values()])):
        if node.op == "Input":
            names[node] = sources[node.attributes["name"]]
        else:
            names[node] = f"calib/{node.op}_{position}"
            model.graph.node.extend(_translated(node, names, opset))
    for name, symbol in results.items():
        model.graph.node.append(helper.make_node("Identity", [names[symbol.node]], [name]))
        dtype = helper.np_dtype_to_tensor_dtype(symbol.dtype)
        model.graph.output.append(helper.make_tensor_value_info(name, dtype, [batch, *symbol.shape[1:]]))


def _describe(
    model: onnx.ModelProto, calibration: Servable, kind: Kind, order: list[int] | None = None
) -> None:
    names = list(calibration.layout.labels) or calibration.class_names
    if order is not None:
        names = [names[k] for k in np.argsort(order)]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata |= {_METHOD: calibration.method, "calib.input_kind": kind}
    metadata["class_names"] = json.dumps(names)
    if calibration.group_names:
        metadata["group_names"] = json.dumps(calibration.group_names)
    if calibration.rules.costs is not None:
        metadata["action_names"] = json.dumps(list(calibration.rules.costs.actions))
    helper.set_model_props(model, metadata)


def _translated(node: Node, names: Mapping[Node, str], opset: int) -> Iterator[onnx.NodeProto]:
    """The primitives are ONNX's own, but for how each is told to work along a row."""
    op, name, inputs = node.op, names[node], [names[read] for read in node.inputs]
    attributes: dict[str, Any] = dict(node.attributes)
    outputs, argument = [name], None
    if op == "Constant":
        attributes["value"] = numpy_helper.from_array(node.example)
    elif op == "Cast":
        attributes["to"] = helper.np_dtype_to_tensor_dtype(attributes["to"])
    elif op in _AXIS_AS_ATTRIBUTE:
        attributes["axis"] = 1
    elif op in ("ReduceMax", "ReduceMin") and opset < 18:
        attributes["axes"] = [1]
    elif op in ("ReduceMax", "ReduceMin", "ReduceSum", "Squeeze", "Unsqueeze"):
        argument = np.array([1], np.int64)
    elif op == "Reshape":
        argument = np.array([-1, attributes.pop("width")], np.int64)
    elif op == "CumSum":
        argument = np.array(1, np.int64)
    elif op == "ArgSort":  # TopK puts equal values in the order of their indices
        op, outputs, attributes = "TopK", [f"{name}/sorted", name], {"axis": 1, "largest": 0}
        argument = np.array(node.example.shape[1:], np.int64)
    if argument is not None:
        inputs.append(f"{name}/argument")
        yield helper.make_node("Constant", [], inputs[-1:], value=numpy_helper.from_array(argument))
    yield helper.make_node(op, inputs, outputs, name, **attributes)
