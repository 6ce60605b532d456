"""Makes an architecture's weights and inputs in its framework, and calls it.

Freshly initialised weights would hide faults: biases and some classifiers are zero, batch norm is
the identity, and in a deep network the input's effect fades below the tolerance. So vectors and
all-zero parameters get noise, and the running statistics are taken from a batch.
"""

import contextlib
import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.models.architectures import Architecture, Inputs

NOISE = 0.1
CALIBRATION_BATCHES = 8


class Framework(ABC):
    """The few things that PyTorch and Paddle spell differently."""

    def __init__(self, name: str) -> None:
        self.module: Any = importlib.import_module(name)

    @abstractmethod
    def seed(self) -> None: ...

    @abstractmethod
    def tensor(self, array: NDArray[Any]) -> Any: ...

    @abstractmethod
    def load(self, model: Any, weights: Any) -> None: ...

    @abstractmethod
    def calibrate(self, model: Any, batch: Any) -> None:
        """Set the running statistics of the model's batch norms to those of the batch."""

    def no_grad(self) -> contextlib.AbstractContextManager[Any]:
        context: contextlib.AbstractContextManager[Any] = self.module.no_grad()
        return context

    def make_weights(self, architecture: Architecture) -> Any:
        """Return a state dict, the same every time."""
        self.seed()
        rng = np.random.default_rng(0)
        model = architecture.build()
        batches = [architecture.make_inputs(rng) for _ in range(CALIBRATION_BATCHES)]
        first_inputs = np.concatenate([next(iter(batch.values())) for batch in batches])
        with self.no_grad():
            for parameter in model.parameters():
                if parameter.ndim == 1 or not parameter.abs().sum():
                    noise = NOISE * rng.standard_normal(tuple(parameter.shape), np.float32)
                    parameter.add_(self.tensor(noise))
            self.calibrate(model, self.tensor(first_inputs))
        return model.state_dict()

    def instantiate(self, architecture: Architecture, weights: Any) -> Any:
        """Return a model that has never been called, ready for inference."""
        model = architecture.build()
        self.load(model, weights)
        model.eval()
        return model

    def bind(self, model: Callable[..., Any], inputs: Inputs) -> Callable[[], Any]:
        """Convert the inputs now, so that the returned call does nothing but run the model."""
        (_, first), *rest = ((name, self.tensor(array)) for name, array in inputs.items())
        keywords = dict(rest)
        return lambda: model(first, **keywords)


class Torch(Framework):
    def seed(self) -> None:
        self.module.manual_seed(0)

    def tensor(self, array: NDArray[Any]) -> Any:
        return self.module.tensor(array)

    def load(self, model: Any, weights: Any) -> None:
        model.load_state_dict(weights)

    def calibrate(self, model: Any, batch: Any) -> None:
        self.module.optim.swa_utils.update_bn([batch], model)


class Paddle(Framework):
    def seed(self) -> None:
        self.module.seed(0)

    def tensor(self, array: NDArray[Any]) -> Any:
        return self.module.to_tensor(array)

    def load(self, model: Any, weights: Any) -> None:
        model.set_state_dict(weights)

    def calibrate(self, model: Any, batch: Any) -> None:
        for layer in model.sublayers():
            if isinstance(layer, self.module.nn.BatchNorm2D):
                layer._momentum = 0.0  # Paddle's momentum is the share of the old value to keep.
        model(batch)


def load_framework(name: str) -> Framework:
    return Torch(name) if name == "torch" else Paddle(name)
