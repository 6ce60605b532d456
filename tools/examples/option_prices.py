"""Price a million options with plain NumPy, then with the same function translated."""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import sot

Array = NDArray[np.float64]
OPTIONS = 1_000_000


def normal_cdf(z: Array) -> Array:
    t = 1.0 / (1.0 + 0.33267 * np.abs(z))
    density = 0.3989422804014327 * np.exp(-0.5 * z * z)
    tail = density * t * (0.4361836 + t * (-0.1201676 + t * 0.937298))
    return np.where(z > 0, 1.0 - tail, tail)


def call_price(spot: Array, strike: Array, years: Array, rate: float, volatility: float) -> Array:
    """The Black-Scholes formula."""
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    discounted: Array = strike * np.exp(-rate * years)
    return spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)


def milliseconds(fn: Callable[..., Array], *args: object) -> float:
    """Return the median time of a call."""
    times = []
    for _ in range(15):
        start = time.perf_counter()
        fn(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ir", action="store_true", help="also print what was captured")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    spot, strike = rng.uniform(50, 150, OPTIONS), rng.uniform(50, 150, OPTIONS)
    args = (spot, strike, rng.uniform(0.1, 3, OPTIONS), 0.03, 0.25)

    translated = sot.symbolic_translate(call_price)
    # The first call records, the second compiles, and later ones only run the kernels.
    for _ in range(3):
        np.testing.assert_allclose(translated(*args), call_price(*args), rtol=1e-9, atol=1e-9)

    eager_ms, translated_ms = milliseconds(call_price, *args), milliseconds(translated, *args)
    stats = sot.stats(translated)
    print(f"Black-Scholes prices of {OPTIONS:,} options; the results match NumPy's.")
    print(f"speedup   {eager_ms / translated_ms:.1f}x")
    print(f"NumPy     {eager_ms:.2f} ms")
    print(f"sot       {translated_ms:.2f} ms")
    print(f"captured  ops: {stats.ops} ({stats.native_ops} native), kernels: {stats.kernels}")
    print(f"\n{sot.explain(translated)}" if options.ir else "\nAdd --ir to see the program.")


if __name__ == "__main__":
    main()
