"""PyTorch as the spec checks see it."""

import torch

from sot._frameworks.torch import describe
from tests.frameworks.spec_checks import Library, common_inputs, fixed, integers, normal

TORCH = Library(
    framework=describe(),
    scope={"torch": torch, "F": torch.nn.functional, "inf": float("inf"), "nan": float("nan")},
    inputs={
        **common_inputs(),
        "signs": fixed([1, -1, 1], "float32"),
        "w8": normal(8, 4),
        "w12": normal(12, 4),
        "w16": normal(16, 4),
        "b12": normal(12),
        "state": normal(1, 4, 4),
        "lengths": fixed([2, 2, 1], "int64"),
        "ends": fixed([1, 3], "int32"),
        "places": integers(2, 4, 4, 4, high=1),
    },
    from_numpy=lambda array: torch.from_numpy(array).clone(),
    to_numpy=lambda t: (t.float() if t.dtype == torch.bfloat16 else t).numpy(force=True),
    copy=torch.clone,
    strides=torch.Tensor.stride,
    address=torch.Tensor.data_ptr,
    seed=lambda: torch.default_generator.manual_seed(0),
    draw=lambda: torch.rand(()).item(),
)
