"""Paddle as the spec checks see it."""

import paddle
from paddle.base import core

from sot._frameworks.paddle import describe
from tests.frameworks.spec_checks import Library, common_inputs, integers, normal, uniform

PADDLE = Library(
    framework=describe(),
    scope={
        "paddle": paddle,
        "F": paddle.nn.functional,
        "cpu": paddle.CPUPlace(),
        "f32": paddle.float32,
        "int64": paddle.int64,
        "flags_registry": core.globals(),
        "program": paddle.static.default_main_program(),
        "amp": core._get_amp_attrs(),
        "inf": float("inf"),
    },
    inputs={
        **common_inputs(),
        **dict.fromkeys(("rate", "power1", "power2"), uniform(1)),
        "labels": integers(3, 1),
        "depthwise": normal(4, 1, 2, 2),
    },
    from_numpy=paddle.to_tensor,
    to_numpy=lambda tensor: tensor.numpy(),
    copy=paddle.Tensor.clone,
    strides=lambda tensor: tuple(tensor.strides),
    address=paddle.Tensor.data_ptr,
    seed=lambda: paddle.seed(0),
    draw=lambda: paddle.rand([]).item(),
)
