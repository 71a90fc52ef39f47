"""`calib convert`, with and without a model to append to."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit, softmax

import calib_cli
from tests.conftest import ROOT
from tests.made_up import overconfident
from tests.serving.forms import run_onnx

FROZEN = ROOT / "tests/frozen/format-1/calibrators"
WEIGHTS = np.random.default_rng(0).normal(size=(7, 5)).astype(np.float32)
node = helper.make_node
BODY = node("Relu", ["x"], ["hidden"])


def network(*nodes, outputs=None, opset=17, dtype=np.float32, weights=WEIGHTS):
    """relu(x) @ weights + 1, unless `nodes` say otherwise. `outputs` maps names to shapes."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    constants = {"w": weights, "b": np.ones(weights.shape[1])}
    graph = helper.make_graph(
        [BODY, *(nodes or [node("Gemm", ["hidden", "w", "b"], ["y"])])],
        "network",
        [helper.make_tensor_value_info("x", kind, ["n", 7])],
        [helper.make_tensor_value_info(n, kind, shape) for n, shape in (outputs or {"y": ["n", 5]}).items()],
        [numpy_helper.from_array(value.astype(dtype), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


@pytest.fixture
def convert(calib, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def convert(fitted, model=None, *flags, **saving):
        fitted.save("cal.json")
        if model is not None:
            onnx.save(model, "model.onnx", **saving)
        return calib("convert", "cal.json", "-o", "out.onnx", *["--onto", "model.onnx"] * bool(model), *flags)

    return convert


def test_the_graph_by_itself(convert, fit):
    (path,) = convert(fit("nem")).paths
    model = onnx.load(path)
    shapes = {
        info.name: [axis.dim_param or axis.dim_value for axis in info.type.tensor_type.shape.dim]
        for info in (*model.graph.input, *model.graph.output)
    }
    assert shapes == {"logits": ["batch", 5], "features": ["batch", 7], "probabilities": ["batch", 5]}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(metadata["class_names"]) == ["a", "b", "c", "d", "é"]
    assert (metadata["calib.method"], metadata["calib.input_kind"]) == ("nem", "logits")


def test_a_piped_path_in_and_the_graph_out(calib, fit, tmp_path):
    fit("ts").save(tmp_path / "cal.json")
    written = calib("convert", "-o", "-", stdin=f"{tmp_path / 'cal.json'}\n").raw
    assert written == fit("ts").to_onnx().SerializeToString()


@pytest.mark.parametrize("path", sorted(FROZEN.glob("*.json")), ids=lambda path: path.stem)
def test_calibrators_of_the_first_release(path):
    fitted, random = calib_cli.load(path), np.random.default_rng(0)
    logits, features = (random.normal(size=(20, n)).astype(np.float32) for n in (4, fitted.n_features or 1))
    served = run_onnx(fitted.to_onnx(), logits=logits, features=features)["probabilities"]
    assert served == pytest.approx(fitted.predict_proba(logits, features), abs=1e-4)


def test_it_says_when_the_input_takes_probabilities(convert, rows):
    assert "takes probabilities" in convert(calib_cli.fit("ts", softmax(rows[0], axis=1), rows[1])).err


@pytest.mark.parametrize(
    "model",
    [
        *(network(opset=opset) for opset in (11, 13, 18, 21)),
        network(node("MatMul", ["hidden", "w"], ["product"]), node("Add", ["b", "product"], ["y"])),
        network(dtype=np.float64),
    ],
    ids=["opset 11", "opset 13", "opset 18", "opset 21", "MatMul", "float64"],
)
def test_onto_finds_the_logits_and_the_features(model, convert, fit, rows):
    fitted, x = fit("bal+iso"), rows[2]
    result = convert(fitted, model)
    assert "'y' as logits, and its 'hidden' as the features" in result.err
    is_double = model.graph.input[0].type.tensor_type.elem_type == TensorProto.DOUBLE
    served = run_onnx(*result.paths, x=x.astype(np.float64) if is_double else x)
    assert list(served) == ["y", "probabilities"]
    assert served["y"] == pytest.approx(x.clip(0) @ WEIGHTS + 1, abs=1e-5)
    assert served["probabilities"] == pytest.approx(fitted.predict_proba(served["y"], x.clip(0)), abs=1e-4)
    assert onnx.load("model.onnx") == model


def test_onto_a_model_with_weights_beside_it(convert, fit, rows):
    result = convert(fit("ts"), network(), save_as_external_data=True, location="weights", size_threshold=0)
    Path("weights").unlink()
    assert run_onnx(*result.paths, x=rows[2])["y"] == pytest.approx(rows[2].clip(0) @ WEIGHTS + 1, abs=1e-5)
    assert "weights cannot be read" in convert(fit("ts"), None, "--onto", "model.onnx").err


def test_onto_a_model_that_ends_in_its_own_probabilities(convert, fit, rows):
    layers = node("Gemm", ["hidden", "w", "b"], ["z"]), node("Softmax", ["z"], ["probabilities"])
    model, logits = network(*layers, outputs={"probabilities": ["n", 5]}), rows[2].clip(0) @ WEIGHTS + 1
    served = run_onnx(*convert(fit("vs"), model).paths, x=rows[2])
    assert served["raw_probabilities"] == pytest.approx(softmax(logits, axis=1), abs=1e-5)
    assert served["probabilities"] == pytest.approx(fit("vs").predict_proba(logits), abs=1e-4)

    fitted = calib_cli.fit("vs", softmax(rows[0], axis=1), rows[1])
    expected = fitted.predict_proba(served["raw_probabilities"])
    assert run_onnx(fitted.to_onnx(model), x=rows[2])["probabilities"] == pytest.approx(expected, abs=1e-4)


def test_onto_tells_the_kind_of_scores_through_arithmetic(fit, rows):
    z, x = node("Gemm", ["hidden", "w", "b"], ["z"]), rows[2]
    logits, on_probabilities = x.clip(0) @ WEIGHTS + 1, calib_cli.fit("ts", softmax(rows[0], axis=1), rows[1])
    scaled = network(z, node("Div", ["z", "b"], ["y"]))
    served = run_onnx(on_probabilities.to_onnx(scaled), x=x)["probabilities"]
    assert served == pytest.approx(fit("ts").predict_proba(logits), abs=1e-4)

    members = node("Softmax", ["z"], ["p"]), node("Softmax", ["z"], ["q"])
    ensemble = network(z, *members, node("Mean", ["p", "q"], ["y"]))
    with pytest.raises(calib_cli.InputError, match="holds probabilities that may not be their softmax"):
        fit("ts").to_onnx(ensemble)
    assert run_onnx(fit("ts").to_onnx(ensemble, kind="probabilities"), x=x)["probabilities"] == pytest.approx(
        served, abs=1e-4
    )


def as_skl2onnx_does(weights, transform):
    """A linear classifier of ai.onnx.ml, whose scores come as a list of mappings."""
    about = {"domain": "ai.onnx.ml"}
    classes, coefficients = list(range(weights.shape[1])), weights.T.ravel().tolist()
    linear = {"coefficients": coefficients, "intercepts": [0.0] * len(classes), "classlabels_ints": classes}
    model = network(
        node("LinearClassifier", ["x"], ["label", "scores"], post_transform=transform, **linear, **about),
        node("ZipMap", ["scores"], ["zipped"], classlabels_int64s=classes, **about),
    )
    mapping = helper.make_map_type_proto(
        TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    model.graph.output[0].CopyFrom(helper.make_value_info("zipped", helper.make_sequence_type_proto(mapping)))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    return model


@pytest.mark.parametrize(
    ("n_classes", "transform", "refusal"),
    [
        (5, "SOFTMAX", None),
        (5, "NONE", None),
        (5, "LOGISTIC", "may not be their softmax"),
        (2, "LOGISTIC", None),
        (2, "NONE", "fitted on one logit a row"),
    ],
)
def test_onto_a_model_from_scikit_learn(n_classes, transform, refusal, rows):
    weights = WEIGHTS if n_classes == 5 else WEIGHTS[:, :1]
    decision = rows[2] @ weights
    noisy = decision + np.random.default_rng(0).gumbel(size=decision.shape)
    fitted = calib_cli.fit("ts", decision, noisy.argmax(axis=1) if n_classes == 5 else noisy > 0.5)
    model = as_skl2onnx_does(weights if n_classes == 5 else np.hstack([-weights, weights]), transform)
    if refusal:
        with pytest.raises(calib_cli.InputError, match=refusal):
            fitted.to_onnx(model)
    else:
        served = run_onnx(fitted.to_onnx(model), x=rows[2])["probabilities"]
        assert served == pytest.approx(fitted.predict_proba(decision), abs=1e-4)


def test_onto_a_model_with_one_score(convert, rows):
    logits, labels = overconfident(200, 2)
    fitted, weights = calib_cli.fit("beta", logits, labels), WEIGHTS[:, :1]
    layers = (
        node("Gemm", ["hidden", "w", "b"], ["z"]),
        node("Sigmoid", ["z"], ["p"]),
        node("Squeeze", ["p"], ["y"]),
    )
    model = network(*layers, outputs={"y": ["n"]}, weights=weights)
    expected = fitted.predict_proba(expit(rows[2].clip(0) @ weights + 1), kind="probabilities")
    served = run_onnx(*convert(fitted, model).paths, x=rows[2])
    assert served["probabilities"] == pytest.approx(expected, abs=1e-4)


TWINS = node("Gemm", ["hidden", "w", "b"], ["y"]), node("Neg", ["y"], ["z"])
GATED = (
    node("Gemm", ["hidden", "w", "b"], ["z"]),
    node("Sigmoid", ["z"], ["p"]),
    node("Mul", ["z", "p"], ["y"]),
)


@pytest.mark.parametrize(
    ("method", "model", "flags", "words"),
    [
        ("ts", network(*TWINS, outputs={"y": ["n", 5], "z": ["n", 5]}), [], "several of its outputs (y, z)"),
        ("ts", network(outputs={"y": ["n", 3]}, weights=WEIGHTS[:, :3]), [], "none of its outputs"),
        ("ts", network(*GATED), [], "does not tell what 'y' holds. Say so with --kind"),
        ("ts", network(), ["--logits", "hidden"], "is shaped ['n', 7], but the calibrator takes the scores"),
        ("ts", network(), ["--logits", "hiden"], "Did you mean 'hidden'?"),
        ("ts", network(), ["--features", "hidden"], "reads no features"),
        ("nem", network(*TWINS, outputs={"z": ["n", 5]}), [], "--features NAME"),
        ("nem", network(), ["--features", "y"], "takes 7 features a row"),
        ("ts", None, ["--logits", "y"], "Give it with --onto"),
        ("ts", None, ["--onto", "cal.json"], "cal.json: this is not an ONNX model"),
        ("ts", None, ["--onto", "absent.onnx"], "absent.onnx: cannot be read"),
        ("ts", network(), ["-o", "model.onnx"], "never changes its inputs"),
        ("ts", None, ["-o", "cal.pt"], "convert writes ONNX"),
    ],
)
def test_refusals(method, model, flags, words, convert, fit):
    result = convert(fit(method), model, *flags)
    assert (result.code, Path("out.onnx").exists()) == (2, False)
    assert words in result.err


def test_a_graph_with_a_cycle_is_refused(convert, fit):
    model = network(
        node("Identity", ["q"], ["p"]), node("Identity", ["p"], ["q"]), node("Identity", ["p"], ["y"])
    )
    result = convert(fit("ts"), model)
    assert (result.code, Path("out.onnx").exists()) == (2, False)
    assert "model.onnx: its graph has a cycle" in result.err


def test_a_calibrator_that_is_not_there(calib):
    assert "absent.json: cannot be read" in calib("convert", "absent.json", "-o", "-").err


def test_a_model_is_not_calibrated_twice(convert, fit):
    assert "holds a calibrator already" in convert(fit("ts"), fit("ts").to_onnx(network())).err


def test_without_onnx(convert, fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install '.[onnx]'" in convert(fit("ts")).err


@pytest.mark.slow
def test_only_what_is_called_imports_torch(tmp_path):
    script = f"""
import sys, calib_cli
from calib_cli.main import run
assert run(["convert", {str(FROZEN / "blend.json")!r}, "-o", {str(tmp_path / "cal.onnx")!r}]) == 0
calib_cli.record, calib_cli.AvalanchePlugin
assert not {{"torch", "sklearn", "onnxruntime"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_classifier_of_fewer_classes_is_refused_behind_its_zipmap(fit, rows):
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    _, labels, features = rows
    model = to_onnx(LogisticRegression().fit(features, labels % 3), features[:1])
    with pytest.raises(calib_cli.InputError, match="lists 3 classes, and the calibrator has 5"):
        fit("ts").to_onnx(onto=model)
