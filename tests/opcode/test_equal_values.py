"""`is`, and the searches that rest on it, tell equal objects apart."""

import itertools

import numpy as np
import pytest

import sot
from tests.support.harness import assert_compiled

X = np.ones(3)
MAKERS = {
    "nan": lambda: float("nan"),
    "float": lambda: float("0.5"),
    "string": lambda: "".join(["au", "to"]),
    "tuple": lambda: tuple([1, "a"]),
    "int": lambda: int("100000"),
    "bytes": lambda: bytes([1, 2]),
}


@pytest.mark.parametrize("order", list(itertools.permutations([True, False])))
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_is_answers_for_the_object_that_was_passed(make, order):
    sentinel = make()
    f = sot.symbolic_translate(lambda value: X * (value is sentinel) + 1)
    for same in order * 2:
        for _ in range(3):
            assert f(sentinel if same else make())[0] == 1 + same
    assert sot.stats(f).translations == 2


def test_a_constant_of_the_code_is_told_from_its_equals():
    def default(value=(1, "a")):
        marker = (1, "a")
        return X * (value is marker) + 1

    f = sot.symbolic_translate(default)
    for value in [default.__defaults__[0], MAKERS["tuple"]()] * 3:
        assert f(value)[0] == default(value)[0]
    assert_compiled(f)


@pytest.mark.parametrize(
    "search",
    [
        lambda value: value in (np.nan, 1),
        lambda value: [value] == [np.nan],
        lambda value: value in {np.nan},
        lambda value: [np.nan].count(value) > 0,
    ],
)
def test_a_container_finds_only_the_same_nan(search):
    f = sot.symbolic_translate(lambda value: X * search(value) + 1)
    for same in (False, False, True, True, False):
        assert f(np.nan if same else float("nan"))[0] == 1 + same


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_value_that_is_passed_on_stays_the_same_object(make):
    @sot.symbolic_translate
    def f(value, store):
        store["kept"] = value
        return value, X * 2 + 1

    for _ in range(4):
        value, store = make(), {}
        assert f(value, store)[0] is value is store["kept"]
    assert sot.stats(f).translations == 1


def test_a_search_that_identity_settles_compares_no_tensors():
    @sot.symbolic_translate(strict=True)
    def rest(x, y):
        items = [x, y]
        items.remove(x)
        return items[0] * 2 + (x, y).index(x) + [y].count(y)

    for _ in range(3):
        assert rest(X, X * 2)[0] == 5
    assert_compiled(rest)


@pytest.mark.parametrize("search", [list.remove, list.index])
def test_a_search_that_fails_raises_as_in_python(search):
    f = sot.symbolic_translate(lambda value: search([1, 2], value))
    for value in (3, 3, 4, 5):
        with pytest.raises(ValueError, match="not in list") as expected:
            search([1, 2], value)
        with pytest.raises(ValueError, match="not in list") as raised:
            f(value)
        assert str(raised.value) == str(expected.value)


@pytest.mark.parametrize("make", [lambda n: f"batch{n}", lambda n: 100_000 + n, lambda n: (n, 2)])
def test_a_stored_key_is_recognised_at_the_next_call(make):
    @sot.symbolic_translate
    def f(key, cache):
        if key is not cache["last"]:
            cache["last"] = key
            cache["misses"] += 1
        return X * 2 + 1

    cache = {"last": None, "misses": 0}
    for key in map(make, range(5)):
        for _ in range(3):
            f(key, cache)
    assert cache["misses"] == 5
    assert_compiled(f)


def test_id_tells_equal_tuples_apart():
    f = sot.symbolic_translate(lambda a, b: X * (id(a) == id(b)) + 1)
    first, second = MAKERS["tuple"](), MAKERS["tuple"]()
    assert [f(first, other)[0] for other in (first, first, second, first)] == [2, 2, 1, 2]
