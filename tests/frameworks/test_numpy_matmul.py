import numpy as np
import pytest

import sot
from tests.frameworks.matmuls import check, whole


def test_a_layer_is_native_at_changing_sizes():
    w, bias = whole(130, 140), whole(140)
    calls = [(whole(2, rows, 130), w, bias) for rows in (40, 77, 150, 33)]
    check(lambda x, w, bias: np.maximum(x @ w + bias, 0), *calls)


def test_a_vector_times_a_large_matrix():
    check(lambda x, w: np.maximum(x @ w, 0), (whole(130), whole(130, 1030)))
    wide = whole(130).astype(float), whole(130, 1030).astype(float)
    check(lambda x, w: np.maximum(x @ w, 0), wide, native=False)


def test_views_and_chains():
    def chain(x, w):
        return np.maximum(np.dot(abs(x[::-1, ::2] @ w.T).T, x) + 1, 0)

    check(chain, (whole(130, 200), whole(110, 100)))


def test_a_matrix_times_its_transpose_at_changing_sizes():
    calls = [(whole(rows, 130),) for rows in (200, 333, 40, 130)]
    check(lambda x: x @ x.T + 1, *calls)
    check(lambda x: x.T @ x + 1, *[(x.T,) for (x,) in calls])


def test_overflow_is_reported():
    f = sot.symbolic_translate(lambda x, w: x @ w + 1)
    x, w = whole(130, 130), np.full((130, 131), 2, np.float32)
    for _ in range(3):
        f(x, w)
    x[0] = 3e38
    with pytest.warns(RuntimeWarning, match="overflow encountered in matmul"):
        f(x, w)


@pytest.mark.parametrize("columns", [2, 3, 5, 6])
@pytest.mark.parametrize("order", "CF")
def test_a_few_columns_with_a_long_k(columns, order):
    check(lambda x, w: x @ w, (whole(131, 1001), np.asarray(whole(1001, columns), order=order)))


@pytest.mark.parametrize("features", [2, 3, 4])
def test_all_pairs_of_points_with_a_few_coordinates(features):
    calls = [(whole(rows, features), whole(301, features)) for rows in (300, 77, 2)]
    check(lambda x, y: x @ y.T + 1, *calls)
