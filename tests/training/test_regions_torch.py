"""A fused autograd node must behave like the nodes that it stands for."""

import gc
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt
from tests.support.inputs import reseed, tensor


def leaves(count, *shape):
    return [tensor(*(shape or (4, 6)), grad=True) for _ in range(count)]


def fused_nodes(result):
    found, seen, pending = [], set(), [result.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            found += [node] if hasattr(node, "fusion") else []
            pending += [following for following, _ in node.next_functions]
    return found


def check(f, use, make_args=lambda: leaves(2), *, stays_native=True):
    """Compare `use(result, *args)` between eager and a fused node. Return the translation."""
    translated = sot.symbolic_translate(f)
    translated(*make_args())
    seen = []
    for function in (f, translated):
        reseed()
        args = make_args()
        result = function(*args)
        nodes = fused_nodes(result[0] if isinstance(result, tuple) else result)
        seen.append((use(result, *args), result, args))
    assert nodes, sot.explain(translated)
    assert_same(seen[1], seen[0])
    assert any(node.fusion.retired for node in nodes) != stays_native
    return translated


def outcome(function, *args, **kwargs):
    """The result, or the start of the error, whose rest names a node."""
    result = attempt(function, *args, **kwargs)
    return str(result)[:60] if isinstance(result, Exception) else result


def backward(result, *args):
    return outcome(result.sum().backward)


def gated(x, w):
    return ((x * w).sin() + (x + 1).sigmoid() * 3).exp()


def two_sums(x, w):
    return x.sin().exp().sum() + w.cos().exp().sum()


def lstm(sequence, weight, bias):
    hidden = cell = torch.zeros(sequence.shape[1], 32)
    for t in range(sequence.shape[0]):
        gates = torch.cat((sequence[t], hidden), 1) @ weight + bias
        write, keep, value, read = gates.chunk(4, dim=1)
        cell = keep.sigmoid() * cell + write.sigmoid() * value.tanh()
        hidden = read.sigmoid() * cell.tanh()
    return hidden, cell


def lstm_arguments():
    weight = (0.1 * tensor(64, 128)).requires_grad_()
    return tensor(3, 16, 32), weight, tensor(128, grad=True)


def test_gradients_accumulate_until_the_graph_is_freed():
    def use(y, x, w):
        return [outcome(y.sum().backward, retain_graph=keep) for keep in (True, False, False)]

    check(gated, use)


@pytest.mark.parametrize(
    "f", [lambda x, w: -(x + w - x).t().sum(0), lambda x, w: (x * 2 + w) * 3 - x]
)
def test_second_backward_of_a_linear_function(f):
    check(f, lambda y, x, w: [backward(y), backward(y)])


def test_result_prints_as_eager_does():
    check(gated, lambda y, x, w: (y.grad_fn.name(), repr(y).split()[-1]))


def test_unused_input_gets_none():
    check(lambda x, w: (x * w.detach()).sin().cos().exp() * (w > 0), backward)


def test_one_tensor_passed_twice_and_one_that_depends_on_another():
    def dependent():
        x = tensor(4, 6, grad=True)
        return x, x * 2

    def second_order(y, x, w):
        (derivative,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return derivative, backward(derivative)

    for make_args in (lambda: leaves(1) * 2, dependent):
        check(gated, backward, make_args)
        check(gated, second_order, make_args, stays_native=False)


@pytest.mark.parametrize("target", range(4))
def test_write_after_forward_raises_only_where_eager_does(target):
    def use(y, *args):
        with torch.no_grad():
            (*args, y)[target].mul_(2)
        error = backward(y)
        if error:
            # Which gradients arrive before an error depends on the order of the nodes.
            for leaf in args:
                leaf.grad = None
        return error

    check(lambda x, w, bias: (x * w + bias).sin().cos().exp(), use, lambda: leaves(3))


def test_double_backward_after_a_permitted_write():
    def use(y, x, w):
        h = y.sum()
        with torch.no_grad():
            w.add_(1)
        derivatives = torch.autograd.grad(h, (x, w), create_graph=True)
        return derivatives, backward(h + derivatives[0].square() + derivatives[1])

    translated = check(lambda x, w: (x + w).sin().cos().exp() * x, use, stays_native=False)
    assert not fused_nodes(translated(*leaves(2)))


def test_partial_passes_free_only_their_own_branch():
    def use(y, x, w):
        return [outcome(torch.autograd.grad, y, leaf) for leaf in (x, w, x)]

    check(two_sums, use, stays_native=False)


def test_grad_of_every_input_stays_native():
    check(two_sums, lambda y, *args: torch.autograd.grad(y, args))


def test_seed_in_any_layout():
    def use(y, *args):
        seeds = tensor(6, 4).t(), tensor(6).expand(4, 6), tensor(4, 12)[:, ::2]
        return [torch.autograd.grad(y, args, seed, retain_graph=True) for seed in seeds]

    check(gated, use)


@pytest.mark.parametrize("is_row_major", [True, False])
def test_large_seed_that_lies_across_its_tensor(is_row_major):
    def laid_out(row_major):
        return tensor(131, 70) if row_major else tensor(70, 140)[:, :131].t()

    def use(y, *args):
        return torch.autograd.grad(y, args, laid_out(not is_row_major))

    check(gated, use, lambda: [laid_out(is_row_major).clone().requires_grad_() for _ in range(2)])


def test_batched_seeds():
    def use(y, *args):
        return torch.autograd.grad(y, args, tensor(3, 4, 6), is_grads_batched=True)

    check(gated, use, stays_native=False)


def test_missing_seed_gives_none():
    class Blocks(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: None)

    check(gated, lambda y, *args: backward(Blocks.apply(y)), stays_native=False)


def test_hooks_and_a_write_to_the_result():
    def use(y, x, w):
        seen = []
        x.register_hook(seen.append)
        y.register_hook(lambda gradient: gradient * 2)
        y.add_(w).retain_grad()
        return backward(y), y.grad, seen

    check(lambda x, w: gated(x, w) * 2, use)


def test_escaping_intermediate_is_part_of_the_graph():
    def f(x, w):
        hidden = gated(x, w)
        return gated(hidden * 0.01, w), hidden

    check(
        f,
        lambda results, x, w: torch.autograd.grad(results[0].sum(), (results[1], w)),
        stays_native=False,
    )


def test_tensor_that_gains_a_gradient_by_a_write():
    def f(x, w):
        total = torch.zeros(4, 6)
        total += w
        return gated(gated(x, total).logcumsumexp(0) * 0.01, w)

    check(f, backward)


@pytest.mark.parametrize("which", range(2))
def test_recurrent_state_shares_a_node(which):
    def use(results, *args):
        nodes = fused_nodes(results[which])
        assert not nodes or any(len(node._input_metadata) == 2 for node in nodes)
        return backward(results[which]), backward(results[1 - which])

    check(lstm, use, lstm_arguments)


def test_independent_results_do_not_share_a_node():
    def f(x, w):
        a, b = gated(x, x), gated(w, w)
        return a.logcumsumexp(0), b.logcumsumexp(0)

    check(f, lambda results, x, w: [(backward(y), w.grad is None) for y in results])


def test_changing_sizes_and_floats_belong_to_their_own_call():
    def f(x, w, scale):
        return gated(x * scale, w).mean(0) * x.shape[0]

    translated = sot.symbolic_translate(f)
    seen = []
    for function in (f, translated):
        reseed()
        calls = [(*leaves(2, rows, 6), rows / 8) for rows in range(2, 9)]
        results = [function(*args) for args in calls]
        seen.append([backward(y) for y in results[:-1]] + [calls])
        seen[-1].append(torch.autograd.grad(results[-1].sum(), calls[-1][0], create_graph=True))
    assert fused_nodes(results[-2])
    assert_same(seen[1], seen[0])


def test_saved_tensor_hooks_and_checkpoints_see_eager_nodes():
    def use(function):
        reseed()
        shapes, args = [], leaves(2)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: (shapes.append(x.shape), x.detach())[1], lambda x: x
        ):
            backward(function(*args))
        for reentrant in (False, True):
            backward(checkpoint(function, *args, use_reentrant=reentrant))
        return shapes, args

    translated = check(gated, backward)
    assert_same(use(translated), use(gated))
    assert fused_nodes(translated(*leaves(2)))


def test_backward_outlives_the_translated_function():
    translated = sot.symbolic_translate(lambda x, w: gated(x, w).view(2, -1).sum((0,)))
    args = leaves(2)
    results = [translated(*args) for _ in range(3)]
    del translated
    gc.collect()
    assert fused_nodes(results[2])
    derivatives = [
        torch.autograd.grad(y.sum(), args, create_graph=y is results[2]) for y in results
    ]
    assert_same(derivatives[1], derivatives[0])
    assert_same([derivative.detach() for derivative in derivatives[2]], list(derivatives[0]))


def test_dropping_the_result_frees_what_was_saved():
    translated = check(gated, backward)
    x = tensor(4, 6)
    alive = weakref.ref(x)
    result = translated(x, *leaves(1))
    result = translated(x, *leaves(1))
    assert fused_nodes(result)
    del x, result
    assert alive() is None


@pytest.mark.parametrize(
    "f",
    [
        pytest.param(lambda x, w: x * w, id="too short"),
        pytest.param(lambda x, w: (x + w - x + w).tanh(), id="would keep more"),
    ],
)
def test_what_would_not_gain_stays_with_the_framework(f):
    translated = sot.symbolic_translate(f)
    args = leaves(2, 64, 64)
    for _ in range(3):
        assert not hasattr(translated(*args).grad_fn, "fusion")


def normalised_block(x, weight, bias, mean, variance):
    h = torch.nn.functional.batch_norm(x, mean, variance, weight, bias, True, 0.25)
    h += x
    pooled = torch.nn.functional.max_pool2d(h.relu_(), 2)
    del h
    # This has no native version, so a failure must be able to resume just before it.
    return pooled.logcumsumexp(0)


def images_and_statistics():
    learnt = [tensor(*shape).double().requires_grad_() for shape in ((4, 3, 6, 6), (3,), (3,))]
    return [*learnt, tensor(3).double(), tensor(3).double().abs()]


def test_batch_norm_fuses_with_what_follows_and_updates_its_statistics_once():
    def use(result, x, weight, bias, mean, variance):
        return len(fused_nodes(result)) <= 1, mean._version, backward(result)

    stats = sot.stats(check(normalised_block, use, images_and_statistics))
    assert stats.native_ops == stats.ops - 1


def test_updated_statistics_pass_no_gradient_on():
    def f(x, weight, bias, mean, variance):
        h = torch.nn.functional.batch_norm(x, mean, variance, weight, bias, True, 0.25)
        return (h * 2 + 1).tanh() * h.sigmoid() + mean + variance

    def make_args():
        return [tensor(4, 3).double().requires_grad_(), *images_and_statistics()[1:]]

    stats = sot.stats(check(f, backward, make_args))
    assert stats.native_ops == stats.ops


def test_second_order_pass_leaves_the_statistics_alone():
    def use(result, x, *args):
        (derivative,) = torch.autograd.grad(result.square().sum(), x, create_graph=True)
        return backward(derivative.square())

    check(normalised_block, use, images_and_statistics, stays_native=False)


def test_failure_after_batch_norm_updates_its_statistics_once():
    def f(index, *args):
        return normalised_block(*args).logcumsumexp(1).take(index)

    translated, seen = sot.symbolic_translate(f), []
    for function in (f, translated):
        reseed()
        args = images_and_statistics()
        seen.append(([outcome(function, torch.tensor([i]), *args) for i in (0, 1, 999, 2)], args))
    assert_same(seen[1], seen[0])
    assert fused_nodes(seen[1][0][-1])


def test_write_reaches_earlier_views():
    def f(x, w):
        h = (x * w).sin() + 1
        row = h[1]
        h.mul_(x).relu_()
        return (h * row).cos()

    def detaching(x, w):
        h = (x * w).sin() + 1
        held = h.detach()
        h.relu_()
        return ((h * held).cos() + 1).exp()

    check(f, backward)
    check(detaching, backward)


def test_write_to_a_saved_result_raises_as_in_eager():
    def f(x, w):
        return gated(x, w), ((x * w).sin().exp().add_(1) * 2).cos().sin().tanh()

    check(f, lambda results, *args: backward(results[1]))


@pytest.mark.parametrize(("length", "stays"), [(3, False), (20, True)])
def test_a_short_region_is_left_to_pytorch_if_autograd_grad_costs_it_its_gain(length, stays):
    def chain(x):
        for _ in range(length):
            x = x.sin()
        return x

    translated, x = sot.symbolic_translate(chain), torch.ones(4, requires_grad=True)
    for call in range(60):
        gradient = torch.autograd.grad(translated(x).sum(), x)
        if call == 2:
            assert sot.stats(translated).native_ops == length
    assert_same(gradient, torch.autograd.grad(chain(x).sum(), x))
    assert sot.stats(translated).native_ops == length * stays
