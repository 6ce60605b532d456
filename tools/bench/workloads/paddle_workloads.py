"""Paddle workloads with seeded random weights."""

from typing import Any

import numpy as np

from tools.bench.workload import Case, Fn, Workload

Tensor = Any


def start() -> Any:
    """Import Paddle, select the CPU and seed the weights."""
    import paddle

    paddle.set_device("cpu")
    paddle.seed(0)
    return paddle


def normal(*shapes: tuple[int, ...]) -> Fn:
    """Return a `make_args` that gives one standard normal tensor per shape."""
    import paddle

    def make_args(seed: int) -> tuple[Tensor, ...]:
        rng = np.random.default_rng(seed)
        return tuple(paddle.to_tensor(rng.standard_normal(s, np.float32)) for s in shapes)

    return make_args


def without_grad() -> Fn:
    """Return a driver that calls under `paddle.no_grad`."""
    import paddle

    def drive(fn: Fn, *args: Any) -> Any:
        with paddle.no_grad():
            return fn(*args)

    return drive


def mlp() -> Case:
    """Four linear layers of width 64, at batch 1."""
    nn = start().nn
    layers = [nn.Linear(64, 64)]
    for _ in range(3):
        layers += [nn.ReLU(), nn.Linear(64, 64)]
    model = nn.Sequential(*layers)
    model.eval()
    return Case(model, normal((1, 64)), without_grad())


def gelu_norm() -> Case:
    """Bias, GELU, residual and layer norm from primitives, on 2048 x 768."""
    paddle = start()

    def block(x: Tensor, skip: Tensor, bias: Tensor, gain: Tensor, shift: Tensor) -> Any:
        h = x + bias
        inner = 0.7978845608 * (h + 0.044715 * h * h * h)
        h = 0.5 * h * (1.0 + paddle.tanh(inner)) + skip
        centred = h - h.mean(axis=-1, keepdim=True)
        variance = (centred * centred).mean(axis=-1, keepdim=True)
        return centred * paddle.rsqrt(variance + 1e-5) * gain + shift

    return Case(block, normal((2048, 768), (2048, 768), (768,), (768,), (768,)))


def resnet18() -> Case:
    """paddle.vision ResNet-18 on one 224 x 224 image."""
    model = start().vision.models.resnet18(pretrained=False)
    model.eval()
    return Case(model, normal((1, 3, 224, 224)), without_grad())


def encoder_train() -> Case:
    """Forward and backward of a 2-layer encoder of width 128, on 16 x 64 tokens."""
    nn = start().nn
    layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, activation="gelu")
    model = nn.TransformerEncoder(layer, 2)
    parameters = model.parameters()

    def loss(x: Tensor, target: Tensor) -> Tensor:
        return nn.functional.mse_loss(model(x), target)

    def drive(fn: Fn, *args: Any) -> Any:
        model.clear_gradients()
        value = fn(*args)
        value.backward()
        return value, [parameter.grad for parameter in parameters]

    return Case(loss, normal((16, 64, 128), (16, 64, 128)), drive)


WORKLOADS = [
    Workload("paddle_mlp", "paddle", "overhead", mlp),
    Workload("paddle_gelu_norm", "paddle", "fusion", gelu_norm),
    Workload("paddle_resnet18", "paddle", "inference", resnet18),
    Workload("paddle_encoder_train", "paddle", "training", encoder_train),
]
