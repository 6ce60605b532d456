"""Presents the kernels' times, and their geometric means."""

import statistics
from collections.abc import Iterable

from tabulate import tabulate

from tools.bench.measure import Row
from tools.bench.textbook import KERNELS

#: For each kernel, the row of each mode.
Results = dict[str, dict[str, Row]]

#: Each is a figure of one mode, divided by that of another.
_RATIOS = {
    "sot/NumPy": ("steady_ms", "numpy", "sot"),
    "Numba/NumPy": ("steady_ms", "numpy", "numba"),
    "sot/Numba": ("steady_ms", "numba", "sot"),
    "warm-up Numba/sot": ("warmup_s", "numba", "sot"),
}
_SPEEDUPS = list(_RATIOS)[:3]
_SELECTIONS = {
    "all": ("arrays", "slices", "scalars"),
    "index loops": ("slices", "scalars"),
    **{style: (style,) for style in ("arrays", "slices", "scalars")},
}
#: A shorter warm-up is lost in the calls' own variation, and counts as this.
_LEAST = {"warmup_s": 0.01, "steady_ms": 1e-6}
_TITLES = ["NumPy ms", "sot ms", "Numba ms", *_SPEEDUPS, "sot warm s", "Numba warm s"]


def _line(name: str, cells: Iterable[str]) -> str:
    return f"{name:<21}" + "".join(
        cell.rjust(len(title) + 2) for cell, title in zip(cells, _TITLES, strict=True)
    )


HEADER = _line("kernel", _TITLES)


def _format(figure: float) -> str:
    return ".2f" if figure >= 0.1 or not figure else ".2g"


def _ratio(modes: dict[str, Row], name: str) -> float | None:
    figure, *pair = _RATIOS[name]
    if any(figure not in modes.get(mode, {}) for mode in pair):
        return None
    above, below = (max(modes[mode][figure], _LEAST[figure]) for mode in pair)
    return float(above / below)


def format_kernel(name: str, modes: dict[str, Row]) -> str:
    figures = [
        *(modes.get(mode, {}).get("steady_ms") for mode in ("numpy", "sot", "numba")),
        *(_ratio(modes, ratio) for ratio in _SPEEDUPS),
        *(modes.get(mode, {}).get("warmup_s") for mode in ("sot", "numba")),
    ]
    line = _line(name, ("-" if each is None else f"{each:{_format(each)}}" for each in figures))
    for mode, row in modes.items():
        if row["status"] != "ok":
            line += f"\n    {mode} {row['status'].upper()}: {row['detail'][:200]}"
    return line


def geometric_means(results: Results) -> list[Row]:
    """A ratio covers the kernels that both of its modes got right."""
    means = []
    for selection, styles in _SELECTIONS.items():
        names = [name for name in results if KERNELS[name].style in styles]
        for ratio in _RATIOS:
            values = {name: value for name in names if (value := _ratio(results[name], ratio))}
            if values:
                worst = min(values, key=values.__getitem__)
                means.append(
                    {
                        "kernels": selection,
                        "ratio": ratio,
                        "mean": statistics.geometric_mean(values.values()),
                        "count": len(values),
                        "least": values[worst],
                        "least at": worst,
                    }
                )
    return means


def format_means(results: Results) -> str:
    return tabulate(geometric_means(results), "keys", floatfmt=".3g")
