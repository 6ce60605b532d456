"""Time each library kernel beside the framework's: `python -m tools.bench.kernels [NAME...]`.

Each case is one layer followed by `* 2`, since sot leaves some lone calls to the framework. PyTorch
takes matmuls to its BLAS, and convolution to oneDNN. The last column gives oneDNN its own layout
and weights that were packed beforehand, and leaves out the `* 2`.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from tabulate import tabulate
from torch.nn import functional as F
from torch.utils.mkldnn import to_mkldnn

import sot
from tools.bench.measure import Timer, alternate
from tools.bench.workload import Fn


class Layer(NamedTuple):
    name: str
    call: Fn
    args: tuple[Any, ...]
    #: The multiplications and additions of the direct method.
    flops: int = 0


def matmuls() -> Iterator[Layer]:
    for m, k, n in ((1, 1024, 4096), (16, 256, 688), (128, 384, 1536), (1024,) * 3):
        name, flops = f"{m}x{k}x{n}", 2 * m * k * n
        x, weight = torch.randn(m, k), torch.randn(k, n)
        yield Layer(f"linear {name}", torch.nn.Linear(k, n), (x,), flops)
        yield Layer(f"NumPy matmul {name}", np.matmul, (x.numpy(), weight.numpy()), flops)
    batch = torch.randn(64, 64, 32), torch.randn(64, 32, 64)
    yield Layer("bmm 64 of 64x32x64", torch.bmm, batch, 2 * 64 * 64 * 32 * 64)


def convolutions() -> Iterator[Layer]:
    for batch, inputs, outputs, size, taps, stride, groups in (
        (1, 3, 64, 224, 7, 2, 1),
        (1, 64, 64, 56, 3, 1, 1),
        (16, 128, 128, 28, 3, 1, 1),
        (1, 512, 512, 7, 3, 1, 1),
        (1, 128, 256, 28, 3, 2, 1),
        (8, 256, 64, 56, 1, 1, 1),
        (1, 256, 256, 28, 3, 1, 32),
        (1, 144, 144, 56, 3, 1, 144),
        (8, 384, 384, 14, 7, 1, 384),
    ):
        layer = torch.nn.Conv2d(inputs, outputs, taps, stride, taps // 2, groups=groups)
        name = f"conv {batch}x{inputs}x{size}x{size} to {outputs}, {taps}x{taps}/{stride}"
        flops = 2 * batch * (size // stride) ** 2 * layer.weight.numel()
        x = torch.randn(batch, inputs, size, size)
        yield Layer(name + (f", {groups} groups" if groups > 1 else ""), layer, (x,), flops)
    layer = torch.nn.Conv2d(128, 128, 3, 1, 1).to(memory_format=torch.channels_last)
    x = torch.randn(4, 128, 28, 28).contiguous(memory_format=torch.channels_last)
    flops = 2 * 4 * 28 * 28 * layer.weight.numel()
    yield Layer("conv 4x128x28x28 to 128, 3x3/1, channels last", layer, (x,), flops)


def others() -> Iterator[Layer]:
    images = torch.randn(1, 64, 112, 112)
    yield Layer("max pool 1x64x112x112, 3x3/2", torch.nn.MaxPool2d(3, 2, 1), (images,))
    for heads, length, features in ((12, 128, 32), (8, 1024, 64)):
        name = f"attention {heads}x{length}x{features}"
        inputs = tuple(torch.randn(3, 1, heads, length, features))
        yield Layer(name, F.scaled_dot_product_attention, inputs, 4 * heads * length**2 * features)


def compare(layer: Layer, seconds: float) -> list[Any]:
    def doubled(*args: Any) -> Any:
        return layer.call(*args) * 2

    def race(rival: Fn, args: tuple[Any, ...]) -> dict[str, Any]:
        timers = Timer(rival, args), Timer(translated, layer.args)
        for timer in timers:
            timer.settle(seconds / 4)
        return alternate(*timers, seconds)

    translated = sot.symbolic_translate(doubled)
    for _ in range(3):
        translated(*layer.args)
    eager, packed = race(doubled, layer.args), None
    if isinstance(layer.call, torch.nn.Linear | torch.nn.Conv2d):
        packed = race(to_mkldnn(layer.call.eval()), (layer.args[0].to_mkldnn(),))["speedup"]
    stats = sot.stats(translated)
    runs = "sot" if stats.native_ops == stats.ops else "library"
    rate = layer.flops / eager["steady_us"] / 1000 or None
    return [layer.name, runs, rate, eager["speedup"], packed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the layers to time")
    parser.add_argument("--seconds", type=float, default=0.6, help="seconds for each comparison")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "`torch.jit.script_method`")
    with torch.no_grad():
        rows = [
            compare(layer, options.seconds)
            for layer in (*matmuls(), *convolutions(), *others())
            if any(part in layer.name for part in options.names or [""])
        ]
    headers = ["Layer", "Kernel", "GFLOP/s", "Over eager", "Over packed oneDNN"]
    print(tabulate(rows, headers, "github", floatfmt=("", "", ".0f", ".2f", ".2f")))


if __name__ == "__main__":
    main()
