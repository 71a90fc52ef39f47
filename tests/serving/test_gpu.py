"""Recording, fitting and serving a model that is on a GPU. `make gpu-check` runs these."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import calib_cli as calib
from tests.gpu import DEVICE, cuda_only, needs_device

pytestmark = needs_device


@pytest.fixture
def tf32():
    """As many training scripts and NVIDIA's containers have it."""
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("wrap", [nn.Sequential, nn.DataParallel, torch.compile])
def test_a_model_is_recorded_as_it_runs_on_its_device(tmp_path, wrap):
    torch.manual_seed(0)
    images, labels = torch.randn(96, 3, 8, 8), torch.arange(96) % 4
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.Flatten(), nn.Linear(576, 4)).to(DEVICE)
    calib.record(tmp_path / "a.parquet", wrap(model), test=DataLoader(TensorDataset(images, labels), 32))
    rows = pd.read_parquet(tmp_path / "a.parquet")
    with torch.no_grad():
        for column, layers in (("features", model[:2]), ("logits", model)):
            expected = torch.cat([layers(batch.to(DEVICE)) for batch in images.split(32)])
            assert np.stack(rows[column]) == pytest.approx(expected.numpy(force=True), abs=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_are_fitted_on_where_they_are(rows, dtype):
    logits, labels = torch.tensor(rows[0]).to(DEVICE, dtype), torch.tensor(rows[1], device=DEVICE)
    plain = logits.float().numpy(force=True)
    expected = calib.fit("auto", plain, rows[1]).predict_proba(plain)
    found = calib.fit("auto", logits.requires_grad_(), labels).predict_proba(logits)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", ["ts", "auto", "th+ms", "bal", "nem+sms+dirichlet+beta+ets+pl+iso"])
def test_a_served_module_agrees_under_autocast_and_tf32(fit, rows, method, tf32):
    fitted, (logits, _, features) = fit(method, coverage=0.9, set_score="aps", max_error=0.3), rows
    module = fitted.to_torch(decide=True).to(DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        served = module(torch.tensor(logits, device=DEVICE), torch.tensor(features, device=DEVICE))
    found = served.pop("log_probabilities").exp().numpy(force=True)
    assert found == pytest.approx(fitted.predict_proba(logits, features), abs=1e-4)
    for name, decided in fitted.decide(logits, features).items():
        assert (served[name].numpy(force=True) != decided).mean() < 0.005  # a row may lie on a threshold


@cuda_only
def test_a_served_module_never_waits_for_the_device(fit, rows):
    module = fit("auto", coverage=0.9, set_score="aps", max_error=0.3).to_torch(decide=True).cuda()
    inputs = [torch.tensor(array).cuda() for array in rows[::2]]
    torch.cuda.set_sync_debug_mode("error")
    try:
        served = module(*inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert served["prediction_set"].is_cuda
