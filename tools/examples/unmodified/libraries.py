"""Programs that spend their time in libraries, with little to gain. Name one to run it."""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

rng = np.random.default_rng(0)


def integrate() -> Iterator[Any]:
    from scipy.integrate import solve_ivp

    def oscillator(t: float, y: Any) -> Any:
        return np.array([y[1], 3 * (1 - y[0] ** 2) * y[1] - y[0]])

    for method, end in (("RK45", 600), ("Radau", 30), ("BDF", 60)):
        yield solve_ivp(oscillator, (0, end), [2.0, 0.0], method, rtol=1e-8, atol=1e-10).y[0].max()


def optimize() -> Iterator[Any]:
    from scipy.optimize import curve_fit, minimize, rosen

    def decay(x: Any, height: float, rate: float, floor: float) -> Any:
        return height * np.exp(-rate * x) + floor

    for method in ("Nelder-Mead", "Powell", "BFGS", "CG", "SLSQP", "trust-constr"):
        yield 1 + minimize(rosen, np.full(10, 0.5), method=method).fun
    x = np.linspace(0, 4, 200)
    for _ in range(200):
        noisy = decay(x, 2.5, 1.3, 0.5) + 0.1 * rng.standard_normal(len(x))
        yield curve_fit(decay, x, noisy, bounds=(0, 9))[0][0]


def sparse() -> Iterator[Any]:
    from scipy.sparse import diags_array, kronsum, linalg

    line = diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(130, 130))
    matrix = kronsum(line, line).tocsr()
    right = rng.standard_normal(matrix.shape[0])
    for solve in (linalg.cg, linalg.bicgstab, linalg.gmres, linalg.lgmres, linalg.qmr):
        yield np.linalg.norm(solve(matrix, right, rtol=1e-8)[0])


def signal() -> Iterator[Any]:
    from scipy.signal import butter, find_peaks, sosfiltfilt, welch
    from scipy.stats import mannwhitneyu, ttest_ind

    noise = rng.standard_normal(4000)
    for band in range(250):
        sections = butter(3 + band % 5, [0.1, 0.2 + band / 1000], "band", output="sos")
        filtered = sosfiltfilt(sections, noise)
        yield welch(filtered)[1].sum() + len(find_peaks(filtered, prominence=0.1)[0])
        yield sum(test(filtered[:40], noise[:40]).pvalue for test in (ttest_ind, mannwhitneyu))


def sklearn() -> Iterator[Any]:
    from sklearn import datasets, ensemble, linear_model, mixture, model_selection, neural_network

    warnings.simplefilter("ignore")
    x, y = datasets.load_digits(return_X_y=True)
    x /= 16
    yield neural_network.MLPClassifier(max_iter=40, random_state=0).fit(x, y).loss_
    yield abs(mixture.GaussianMixture(8, random_state=0).fit(x[:600, :30]).lower_bound_)
    yield model_selection.cross_val_score(linear_model.LogisticRegression(), x, y).mean()
    yield ensemble.GradientBoostingRegressor(max_features=4, random_state=0).fit(x, y).score(x, y)


def pandas() -> Iterator[Any]:
    from pandas import DataFrame

    count = 100_000
    keys, x, weights = rng.integers(0, 2500, count), rng.random(count), rng.random(count)
    table = DataFrame({"key": keys, "x": x, "weight": weights})
    groups = table.groupby("key")[["x", "weight"]]
    yield groups.apply(lambda group: (group.x * group.weight).sum() / group.weight.sum()).sum()
    yield sum(group.sort_values("weight").x.rolling(3).mean().max() for _, group in groups)
    yield sum(row.x * row.weight for _, row in table.head(20_000).iterrows())
    yield table.x.head(30_000).rolling(20).apply(lambda w: np.sqrt(np.mean(w * w)), raw=True).sum()


for number in globals()[sys.argv[1]]():
    print(float(number))
