"""Large results take memory that is used again, and are ordinary tensors all the same."""

import paddle
import pytest

from tests.support.memory import assert_reuses_pages, warmed

COUNT = 1 << 19


def three(x):
    return x * 2 + 1, x * 3 + 1, x * 4 + 1


def traits(x):
    name = x.name.rstrip("0123456789")
    return x.dtype, x.strides, x.stop_gradient, x.persistable, x.inplace_version, name, x.is_leaf


def test_results_do_not_fault():
    assert_reuses_pages(three, paddle.ones([COUNT]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int64", "bool", "uint8"])
def test_a_result_looks_like_eagers(dtype):
    def convert(x):
        return (x.abs() + 1).astype(dtype)

    x = paddle.randn([1001, 500], "float64")
    actual, expected = warmed(convert, x)(x), convert(x)
    assert traits(actual) == traits(expected)
    assert (actual.numpy() == expected.numpy()).all()


def test_memory_is_not_reused_while_another_tensor_shares_it():
    translated = warmed(three, paddle.ones([COUNT]))
    shared = [paddle.from_dlpack(translated(paddle.full([COUNT], float(n)))[0]) for n in range(3)]
    assert [(x.min().item(), x.max().item()) for x in shared] == [(1, 1), (3, 3), (5, 5)]
