"""`to_torch` among PyTorch's own tools."""

import io
import sys

import pytest
import torch

import calib_cli as calib
from tests.made_up import overconfident
from tests.serving.forms import awkward

EVERY_KIND = "nem+sms+dirichlet+beta+ets+pl+iso"


@pytest.fixture(scope="module")
def tensors(rows):
    return tuple(map(torch.tensor, awkward(overconfident(600, 5, seed=1)[0], rows[2])))


def assert_agrees(log_probs, fitted, *inputs):
    assert log_probs.dtype == torch.float32
    assert log_probs.exp().numpy() == pytest.approx(fitted.predict_proba(*inputs), abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_input_of_another_precision(dtype, fit, rows):
    fitted, inputs = fit("bal+sms"), [torch.tensor(array).to(dtype) for array in rows[::2]]
    inputs[0][::3, 1] = torch.finfo(dtype).min
    assert_agrees(fitted.to_torch()(*inputs), fitted, *inputs)


def test_neither_half_nor_autocast_rounds_it(fit, tensors):
    fitted = fit("bal+sms")
    with torch.autocast("cpu", torch.bfloat16):
        assert_agrees(torch.nn.ModuleList([fitted.to_torch()]).half()[0](*tensors), fitted, *tensors)


@pytest.mark.slow
def test_it_follows_a_device(fit, tensors):
    module = fit(EVERY_KIND).to_torch().to("meta", torch.float16)
    assert {buffer.device.type for buffer in module.buffers()} == {"meta"}
    assert module(*(tensor.to("meta") for tensor in tensors)).shape == tensors[0].shape


@pytest.mark.slow
def test_export_takes_any_batch_size(fit, tensors):
    module = fit(EVERY_KIND, coverage=0.9, set_score="aps", max_error=0.3).to_torch(decide=True)
    batch = {0: torch.export.Dim("batch")}
    exported = torch.export.export(module, tuple(t[:4] for t in tensors), dynamic_shapes=(batch, batch))
    torch.testing.assert_close(exported.module()(*tensors), module(*tensors))


@pytest.mark.slow
def test_it_compiles_as_one_graph(fit, tensors):
    """Every method runs through the same loop, and the test above exports each kind's operations."""
    compiled = torch.compile((fitted := fit("vs")).to_torch(), fullgraph=True)
    assert_agrees(compiled(*tensors), fitted, *tensors)


def test_it_ends_a_model_and_is_saved_with_it(fit, rows):
    model, inputs = torch.nn.Sequential(torch.nn.Linear(7, 5), fit("vs").to_torch()), torch.tensor(rows[2])
    torch.save(model, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert_agrees(loaded(inputs).detach(), fit("vs"), model[0](inputs))
    loaded(inputs)[:, 0].sum().backward()
    assert loaded[0].weight.grad.abs().min() > 0


def test_a_state_dict_carries_the_fit(fit, rows):
    module, other = fit("vs").to_torch(), calib.fit("vs", 2 * rows[0], rows[1])
    module.load_state_dict(other.to_torch().state_dict())
    assert_agrees(module(torch.tensor(rows[0])), other, rows[0])


def test_two_classes_in_any_shape():
    logits, labels = overconfident(200, 2)
    fitted, lead = calib.fit("pl", logits, labels), torch.tensor(logits[:, 1] - logits[:, 0])
    for scores in (torch.tensor(logits), lead, lead[:, None]):
        assert_agrees(fitted.to_torch()(scores), fitted, logits)


def test_what_it_cannot_take(fit, tensors):
    with pytest.raises(calib.InputError, match=r"needs features shaped \(rows, 7\), but got none"):
        fit("nem").to_torch()(tensors[0])
    with pytest.raises(calib.InputError, match=r"needs logits shaped \(rows, 5\), but got \(3, 1\)"):
        fit("ts").to_torch()(torch.zeros(3, 1))
    with pytest.raises(calib.InputError, match="no decision rule"):
        fit("ts").to_torch(decide=True)


def test_without_torch(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(calib.InputError, match=r"pip install '.\[train\]'"):
        fit("ts").to_torch()
