"""The device of `make gpu-check`'s tests. With GPU_CHECK_DEVICE=cpu, a CPU stands in."""

import os

import pytest
import torch

DEVICE = os.environ.get("GPU_CHECK_DEVICE", "cuda")

# Where a device was asked for by name, its absence is a failure.
needs_device = pytest.mark.skipif(
    "GPU_CHECK_DEVICE" not in os.environ and not torch.cuda.is_available(), reason="needs a CUDA GPU"
)
cuda_only = pytest.mark.skipif(DEVICE != "cuda", reason="only a CUDA GPU can show this")
