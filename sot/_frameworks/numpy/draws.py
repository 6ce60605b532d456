"""What the functions and generators of `numpy.random` draw and write."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sot._frameworks import tables
from sot._frameworks.specs import Extension, Kind, OpSpec
from sot._frameworks.tables import RANDOM, Entry, entries

DRAWS = """
    beta binomial chisquare choice dirichlet exponential gamma geometric gumbel integers laplace
    logistic lognormal multinomial multivariate_normal normal permutation poisson rand randint randn
    random_sample rayleigh standard_cauchy standard_t triangular uniform vonmises weibull
"""
#: `Generator` methods that take `out`, by its position.
DRAWS_OUT_AT = {3: "random standard_normal", 4: "standard_exponential standard_gamma"}


def _draws() -> Iterator[Entry]:
    for owner in (np.random, np.random.RandomState, np.random.Generator):
        yield from entries(owner, DRAWS, RANDOM)
        for position, names in DRAWS_OUT_AT.items():
            takes_out = owner is np.random.Generator
            yield from entries(owner, names, OpSpec(Kind.RANDOM, (position,) if takes_out else ()))
        yield from entries(owner, "shuffle", _shuffle(0 if owner is np.random else 1))


def _shuffle(position: int) -> OpSpec:
    def is_array(*args: Any, **kwargs: Any) -> bool:
        return isinstance(tables.argument(args, kwargs, position, "x"), np.ndarray)

    return tables.only_if(is_array, OpSpec(Kind.RANDOM, (position, "x")))


def describe() -> Extension:
    """Describe `numpy.random`."""
    return Extension(tables.unique(list(_draws())), (np.random.Generator, np.random.RandomState))
