"""NumPy as the spec checks see it."""

import numpy as np

from sot._frameworks.numpy import describe, draws
from tests.frameworks.spec_checks import Library, common_inputs, fixed

GENERATOR = np.random.default_rng()
LEGACY = np.random.RandomState()
_FRAMEWORK = describe()


def _seed():
    np.random.seed(0)
    LEGACY.seed(1)
    GENERATOR.bit_generator.state = np.random.PCG64(2).state


NUMPY = Library(
    framework=_FRAMEWORK._replace(rows=[*_FRAMEWORK.rows, *draws.describe().rows]),
    scope={"np": np, "generator": GENERATOR, "legacy": LEGACY, "inf": np.inf, "nan": np.nan},
    inputs={
        **common_inputs(),
        "scalar": lambda rng: np.float32(rng.uniform(0.1, 0.9)),
        "count": lambda rng: np.int64(rng.integers(1, 3)),
        "u64": fixed([0, 1, 2, 7, 2**32, 2**53 + 1, 2**63, 2**64 - 1], "uint64"),
    },
    from_numpy=lambda array: array,
    to_numpy=np.asarray,
    copy=np.array,
    strides=lambda array: tuple(stride // array.itemsize for stride in array.strides),
    address=lambda array: array.ctypes.data if isinstance(array, np.ndarray) else 0,
    seed=_seed,
    draw=lambda: (np.random.rand(), LEGACY.rand(), GENERATOR.random()),
)
