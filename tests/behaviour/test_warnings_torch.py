"""A warning of PyTorch's C++ code comes at every call, from the user's line."""

import warnings

import torch

import sot
from tests.support.harness import assert_compiled


def spread(x):
    y = (x * 2 + 1).std(dim=0)
    return y.exp() * 2 + 1


def warnings_of(function, x):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(x)
    return [(each.filename, each.lineno, str(each.message)) for each in caught]


def test_a_call_that_warns_does_so_at_every_replay():
    translated, x = sot.symbolic_translate(spread), torch.ones(1, 3)
    expected = warnings_of(spread, x)
    assert [place[:2] for place in expected] == [(__file__, spread.__code__.co_firstlineno + 1)]
    assert [warnings_of(translated, x) for _ in range(4)] == [expected] * 4
    assert_compiled(translated)
    assert sot.stats(translated).native_ops > 0


def test_the_default_filter_shows_it_once():
    translated = sot.symbolic_translate(spread)
    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(4):
            translated(torch.ones(1, 3))
    assert len(caught) == 1


def test_a_question_that_warns_does_so_from_its_line():
    def gradient(x):
        return (x * 2 + 1).grad

    translated, x = sot.symbolic_translate(gradient), torch.ones(3, requires_grad=True)
    expected = warnings_of(gradient, x)
    assert len(expected) == 1
    assert [warnings_of(translated, x) for _ in range(4)] == [expected] * 4
