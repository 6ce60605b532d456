"""Trains a small CNN and a small transformer on scikit-learn's digits, eagerly and translated."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import nn

import sot

Tensor = Any
Step = Callable[[Tensor, Tensor], Tensor]

BATCH = 32


def cnn() -> Any:
    """Return two convolutions with batch norm."""
    return nn.Sequential(
        nn.Unflatten(1, (1, 8)),
        *(nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.SiLU()),
        *(nn.Conv2d(8, 16, 3, stride=2, bias=False), nn.BatchNorm2d(16), nn.SiLU()),
        nn.Flatten(),
        nn.Linear(16 * 9, 10),
    )


def transformer() -> Any:
    """Return an encoder layer with dropout, whose tokens are the rows of an image."""
    layer = nn.TransformerEncoderLayer(32, 2, 64, 0.1, "gelu", batch_first=True)
    return nn.Sequential(nn.Linear(8, 32), layer, nn.Flatten(), nn.Linear(8 * 32, 10))


def train(
    make_model: Callable[[], Any],
    wrap: Callable[[Step], Step],
    steps: int = 200,
    dtype: Any = torch.float32,
) -> list[float]:
    """Return the loss at each step."""
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=dtype)
    labels = torch.tensor(digits.target)
    model = make_model().to(dtype)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    @wrap
    def step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    losses = []
    for batch in torch.randint(len(images), (steps, BATCH)):
        losses.append(step(images[batch], labels[batch]).item())
        schedule.step()
    return losses


def main() -> None:
    """Print the final loss and the time of each run, compilation included."""
    train(cnn, lambda step: step, steps=2)
    for make_model in (cnn, transformer):
        for name, wrap in (("eager", lambda step: step), ("sot", sot.symbolic_translate)):
            start = time.perf_counter()
            loss = train(make_model, wrap, steps=1000)[-1]
            seconds = time.perf_counter() - start
            print(f"{make_model.__name__:12}{name:6} loss {loss:.4f} in {seconds:.1f} s")


if __name__ == "__main__":
    main()
