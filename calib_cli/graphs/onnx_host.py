"""The user's own ONNX model: finding its scores and features, and making room for more outputs."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import NodeProto, TensorProto, helper, numpy_helper, version_converter
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_model, uses_external_data

from ..classes.names import are_counting
from ..errors import InputError, unknown
from ..layout import Kind
from ..notices import note, some
from ..store.remote import local_copy

_VALUE_PRESERVING = {
    "Cast",
    "DequantizeLinear",
    "Flatten",
    "Identity",
    "QuantizeLinear",
    "Reshape",
    "Squeeze",
}
_KIND_PRESERVING = {  # as in biases, temperatures, ensembles and (1 - p, p)
    *("Add", "Sub", "Mul", "Div", "Neg", "Reciprocal", "Clip", "Sum", "Mean", "Normalizer"),
    *("ReduceSum", "ReduceMean", "GlobalAveragePool", "Concat", "Gather", "Slice", "Transpose", "Unsqueeze"),
    "ArrayFeatureExtractor",
}
_PRODUCTS = {"Gemm", "MatMul"}
_SQUASHING = {"LogSoftmax", "Sigmoid", "Softmax"}
_KIND_AFTER: dict[str, Kind] = {
    **dict.fromkeys((*_PRODUCTS, "Conv", "LinearClassifier", "MatMulInteger", "QLinearMatMul"), "logits"),
    **dict.fromkeys(("Exp", "Sigmoid", "Softmax"), "probabilities"),
    "LogSoftmax": "log-probabilities",
}
_OLDEST_OPSET = 13
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def read_model(path: str | os.PathLike[str]) -> onnx.ModelProto:
    """With any weights that lie in files beside it."""
    try:
        local = local_copy(path)
        model = onnx.load_model_from_string(local.read_bytes())
        if not model.graph.output:
            raise DecodeError
        outside = [ExternalDataInfo(t).length or 0 for t in model.graph.initializer if uses_external_data(t)]
        if sum(outside) > onnx.checker.MAXIMUM_PROTOBUF:
            raise InputError("it exceeds the 2 GB that one ONNX file holds. Convert without --onto.")
        load_external_data_for_model(model, str(local.parent))
    except DecodeError as error:
        raise InputError("this is not an ONNX model. Export one, as with torch.onnx.export.") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from error
    except onnx.checker.ValidationError as error:
        raise InputError(f"its weights cannot be read ({error}). Keep their file beside it.") from error
    return model


class Scores(NamedTuple):
    name: str
    batch: str | int | None
    width: int | None


class Host:
    """A copy of a model, in an operator set that has all the primitives."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = _upgraded(model)
        graph = self.model.graph
        self._producers = {name: node for node in graph.node for name in node.output}
        inferred = onnx.shape_inference.infer_shapes(self.model).graph
        infos = (*inferred.input, *inferred.value_info, *inferred.output)
        self._types = {info.name: info.type.tensor_type for info in infos}

    def scores(self, name: str | None, n_classes: int) -> Scores:
        """The tensor named, or else the output that is called logits, or the only one that could be."""
        widths = (None, n_classes, 1) if n_classes == 2 else (None, n_classes)
        if name is None:
            outputs = [self._unzipped(output.name) for output in self.model.graph.output]
            if "logits" in outputs:
                fitting = ["logits"]
            else:
                fitting = [n for n in outputs if self._may_be_floats(n) and self._width(n) in widths]
            if len(fitting) != 1:
                raise InputError(
                    f"{'several' if fitting else 'none'} of its outputs ({some(outputs)}) could be the "
                    f"scores of {n_classes} classes. Name the tensor with --logits NAME, or join any task "
                    "heads in the model."
                )
            name = fitting[0]
        name = self._unzipped(name)
        self._check(name, widths, f"the scores of {n_classes} classes")
        return Scores(name, (self._shape(name) or [None])[0], self._width(name))

    def features(self, name: str | None, scores: str, n_features: int) -> str:
        """The tensor named, or else the one that is called features, or what the last linear layer reads."""
        name = name or ("features" if "features" in self._producers else self.ending(scores).head_input())
        if name is None:
            raise InputError(
                "the calibrator reads features, but the scores do not come from a linear layer whose input "
                "they could be. Name the tensor with --features NAME."
            )
        self._check(name, (None, n_features), f"{n_features} features a row")
        return name

    def class_names(self, n_classes: int, scores: Scores) -> list[str] | None:
        """Those that its classifier of ai.onnx.ml lists, as skl2onnx and onnxmltools write them."""
        listed = {
            tuple(map(bytes.decode, attribute.strings)) or tuple(map(str, attribute.ints))
            for node in self.model.graph.node
            for attribute in node.attribute
            if attribute.name.startswith("classlabels_")
        }
        # Behind a ZipMap the scores have no stated width. A known one may join classifiers of two classes.
        if scores.width is None and listed and n_classes not in map(len, listed):
            raise InputError(
                f"its classifier lists {max(map(len, listed)):,} classes, and the calibrator has "
                f"{n_classes:,}. Give the model whose scores the calibrator was fitted on."
            )
        fitting = [names for names in listed if len(names) == n_classes and not are_counting(names)]
        return list(fitting[0]) if len(fitting) == 1 else None

    def ending(self, scores: str) -> "Ending":
        return Ending(scores, self._producers)

    def as_matrix(self, name: str, role: str, width: int) -> str:
        """A new tensor of its values as float32, with one row an example."""
        shape = numpy_helper.from_array(np.array([0, width], np.int64))
        single, new_shape, matrix = (f"calib/{role}{part}" for part in ("/float", "/shape", ""))
        self.model.graph.node.extend(
            [
                helper.make_node("Cast", [name], [single], to=TensorProto.FLOAT),
                helper.make_node("Constant", [], [new_shape], value=shape),
                helper.make_node("Reshape", [single, new_shape], [matrix]),
            ]
        )
        return matrix

    def free_name(self, name: str) -> None:
        """Put `raw_` before the name of a tensor that has this one."""
        if name in (info.name for info in self.model.graph.input):
            raise InputError(f"it has an input called '{name}', as a new input or output is. Rename it.")
        if name not in self._producers:
            return
        new = f"raw_{name}"
        while new in self._producers or new in self._types:
            new = f"raw_{new}"
        for graph in _graphs(self.model.graph):
            for node in graph.node:
                for names in (node.input, node.output):
                    names[:] = [new if each == name else each for each in names]
            for info in (*graph.output, *graph.value_info):
                info.name = new if info.name == name else info.name
        note(f"The model's own '{name}' is now called '{new}'.")

    def _may_be_floats(self, name: str) -> bool:
        return name not in self._types or self._types[name].elem_type in _FLOATS

    def _shape(self, name: str) -> list[str | int | None] | None:
        if name not in self._types or not self._types[name].HasField("shape"):
            return None
        return [axis.dim_value or axis.dim_param or None for axis in self._types[name].shape.dim]

    def _width(self, name: str) -> int | None:
        """Values a row: None if that is not known, and 0 unless they lie along one axis."""
        if (shape := self._shape(name)) is None:
            return None
        axes = [size for size in shape[1:] if size != 1] or [1]
        if len(axes) > 1 or not shape:
            return 0
        return axes[0] if isinstance(axes[0], int) else None

    def _check(self, name: str, widths: tuple[int | None, ...], wanted: str) -> None:
        if name not in self._producers and name not in self._types:
            raise unknown(
                "tensor", name, [*(o.name for o in self.model.graph.output), *[*self._producers][-9:]]
            )
        if self._width(name) not in widths:
            raise InputError(
                f"its '{name}' is shaped {self._shape(name)}, but the calibrator takes {wanted}. Name "
                "another tensor with --logits or --features, or fit a calibrator on this model's outputs."
            )

    def _unzipped(self, name: str) -> str:
        """skl2onnx gives its scores as a list of mappings, which it makes from a tensor."""
        node = self._producers.get(name)
        return str(node.input[0]) if node is not None and node.op_type == "ZipMap" else name


class Ending:
    """What the last operations before the tensor `scores` tell about it. `producers` is by tensor name."""

    def __init__(self, scores: str, producers: Mapping[str, NodeProto]) -> None:
        self._scores, self._producers = scores, producers
        self._decisive = self._decisive_nodes()

    def tensor_to_read(self, fitted_on: Kind, n_classes: int) -> tuple[str, Kind | None]:
        """The tensor that a calibrator should read, and its kind, unless the graph does not tell."""
        kinds = {_kind_after(node) for node in self._decisive}
        if len(kinds) > 1:
            raise InputError(f"its graph does not tell what '{self._scores}' holds. Say so with --kind.")
        kind = next(iter(kinds), None)
        if fitted_on != "logits" or kind in ("logits", None):
            return self._scores, kind
        last, *others = self._decisive
        if not others and last.op_type in _SQUASHING:
            return last.input[0], "logits"
        if not others and _transform(last) == ("LOGISTIC" if n_classes == 2 else "SOFTMAX"):
            return self._scores, kind
        raise InputError(
            f"the calibrator was fitted on logits, but '{self._scores}' holds {kind} that may not be their "
            f"softmax. Name the logits with --logits NAME, or give --kind {kind} if they are."
        )

    def head_input(self) -> str | None:
        """What the last linear layer reads."""
        node = self._producer(self._scores)
        if node is not None and node.op_type in _SQUASHING:
            node = self._producer(node.input[0])
        layers = map(self._producer, node.input) if node is not None and node.op_type == "Add" else [node]
        return next((layer.input[0] for layer in layers if layer and layer.op_type in _PRODUCTS), None)

    def _decisive_nodes(self) -> list[NodeProto]:
        """On each path to the scores, the last operation that settles their kind."""
        found, waiting = {}, [self._scores]
        while waiting:
            node = self._producer(waiting.pop())
            if node is None or node.output[0] in found:
                continue
            found[node.output[0]] = node
            if node.op_type in _KIND_PRESERVING:
                waiting += node.input
        return [node for node in found.values() if _kind_after(node)]

    def _producer(self, name: str) -> NodeProto | None:
        """The last operation that changes the values."""
        for _ in range(len(self._producers) + 1):  # a longer walk has met some tensor twice
            node = self._producers.get(name)
            if node is None or node.op_type not in _VALUE_PRESERVING:
                return node
            name = node.input[0]
        raise InputError(f"its graph has a cycle through '{name}', so it cannot run. Export the model again.")


def _kind_after(node: NodeProto) -> Kind | None:
    is_squashed = _transform(node) != "NONE" or any(each.name == "prob_a" for each in node.attribute)
    return "probabilities" if is_squashed else _KIND_AFTER.get(node.op_type)


def _transform(node: NodeProto) -> str:
    """The classifiers of ai.onnx.ml hold their own softmax or sigmoid; its SVM may hold Platt's `prob_a`."""
    return next((each.s.decode() for each in node.attribute if each.name == "post_transform"), "NONE")


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), None)
    if opset is not None and opset < _OLDEST_OPSET:
        try:
            return version_converter.convert_version(model, _OLDEST_OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise InputError(
                f"its operator set is {opset}, and cannot be raised. Export with {_OLDEST_OPSET} or later."
            ) from error
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    if opset is None:
        copy.opset_import.append(helper.make_opsetid("", _OLDEST_OPSET))
    return copy


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """With the bodies of its branches and loops, which may read its tensors."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)
