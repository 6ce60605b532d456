"""An `autograd.Function` is one step, whose Python may do anything."""

import torch

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt
from tests.support.harness import matches_eager


def function_of(forward):
    methods = {
        "forward": lambda ctx, *args: forward(*args),
        "backward": lambda ctx, g: (g * 3, None),
    }
    return type(
        "Custom", (torch.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()}
    )


def test_it_costs_no_segment():
    custom = function_of(lambda x, k: x.round() * k)
    bound = custom.apply

    def f(x):
        return bound(custom.apply(x * 2 + 1, 2).sin() * x, 0.5).sum()

    translated, found = sot.symbolic_translate(f), []
    for function in (f, translated, translated, translated):
        x = torch.linspace(-2, 2, 9, requires_grad=True)
        function(x).backward()
        found.append(x.grad)
    assert_same(found[1:], found[:1] * 3)
    stats = sot.stats(translated)
    assert (stats.translations, stats.graph_breaks, stats.cache_hits) == (1, 0, 2)


@matches_eager
def test_its_effects_happen_once_and_in_order(jit):
    log, state = [], {"scale": 1.0}

    def forward(x, k):
        log.append(("inside", state["scale"]))
        state["scale"] += 1
        return x * k

    custom = function_of(forward)

    @jit
    def f(x):
        before = state["scale"]
        log.append("before")
        y = custom.apply(x * before, 2)
        log.append("after")
        return y * state["scale"]

    return [f(torch.ones(3, requires_grad=True)) for _ in range(12)], log


@matches_eager
def test_the_data_may_decide_what_it_gives(jit):
    def forward(x, k):
        if x[0] > 8:
            raise ValueError(k)
        return x[: int(x[0])] * 2 if x[1] > 0 else (x + 1,) * int(x[0])

    custom = function_of(forward)

    @jit
    def f(x):
        return custom.apply(x + 1, "too large"), x * 2

    orders = [(1, 0), (1, 0), (2, 0), (1, -2), (1, -2), (1, -2), (2, -2), (9, 0), (1, 0)]
    results = [attempt(f, torch.tensor([*order, 0.0])) for order in orders]
    return [repr(r) if isinstance(r, Exception) else r for r in results]


@matches_eager
def test_a_list_is_passed_as_it_is(jit):
    custom = function_of(lambda x, items: items.append(1) or x * 2)

    @jit
    def f(x):
        items = []
        return custom.apply(x + 1, items), items

    return [f(torch.ones(3)) for _ in range(4)]


@matches_eager
def test_a_large_model_sees_what_it_changes_on_a_later_call(jit):
    state = {"scale": 1.0, "calibrates": False}
    layers = [torch.nn.Identity() for _ in range(100)]

    def forward(x, k):
        state["scale"] += state["calibrates"]
        return x * k

    custom = function_of(forward)

    @jit
    def f(x):
        y = custom.apply(x, 2) * state["scale"]
        for layer in layers:
            y = layer(y)
        return y

    results = []
    for call in range(12):
        state.update(scale=1.0, calibrates=call > 5)
        results.append(f(torch.ones(3)))
    return results


@matches_eager
def test_an_item_that_it_changes_is_read_anew(jit):
    scales, changes = [1.0], [False]

    def forward(x, k):
        scales[0] += changes[0]
        return x * k

    custom = function_of(forward)

    @jit
    def f(x):
        return custom.apply(x * scales[0], 2) * scales[0]

    results = []
    for call in range(16):
        changes[0] = call > 6 and call % 2 == 0
        results.append(f(torch.ones(3)))
    return results
