"""Containers that an exit changes or makes again keep their order and their iterators."""

import collections

import numpy as np

from tests.support.drivers import drive_failing
from tests.support.harness import compiled


@compiled
def test_writing_an_ordered_dict_while_iterating(jit):
    @jit
    def f(d):
        for k in d:
            if d[k].sum() > 0:
                d[k] = d[k] / len(d.keys())
        return d

    return drive_failing(
        f, lambda: (collections.OrderedDict(a=np.ones(2), b=np.ones(2), c=np.ones(2)),)
    )


@compiled
def test_writing_a_dict_with_holes_while_iterating(jit):
    @jit
    def f(d):
        for k, v in d.items():
            if v.sum() > 0:
                d[k] = v / sum(d.values())
        return d

    def mk():
        d = {k: np.ones(2) for k in "abcde"}
        del d["a"]
        return (d,)

    return drive_failing(f, mk)


@compiled
def test_an_outside_set_keeps_its_order(jit):
    @jit
    def f(x, s):
        s.add(1)
        return x * 2

    out = []
    for _ in range(4):
        s = {7, 15, 23, 1}
        f(np.ones(2), s)
        out.append(list(s))
    return out


@compiled
def test_a_set_of_ints_keeps_its_order_across_a_break(jit):
    @jit
    def f(x, ids):
        u = set(ids)
        y = x[list(u)]
        if y.sum() > 0:
            return dict(zip(u, y))

    return [f(np.arange(30.0), [7, 15, 23]) for _ in range(4)]


@compiled
def test_a_set_of_strings_keeps_its_order_across_a_break(jit):
    @jit
    def f(x, ids):
        u = set(ids)
        y = x * len(u)
        k = list(u)
        if y.sum() > 0:
            return k == list(u)

    return [f(np.arange(3.0), [f"w{i}" for i in range(40)]) for _ in range(4)]
