"""Tensors whose memory native code must not take at face value."""

import pytest
import torch

import sot
from tests.support.compare import assert_same


def for_inference(x):
    with torch.inference_mode():
        return x.clone()


KINDS = {
    "negated": torch._neg_view,
    "conjugated": lambda x: torch.complex(x, x).conj(),
    "zero": lambda x: torch._efficientzerotensor(x.shape),
    "inference": for_inference,
    "expanded": lambda x: x[:1].expand(8),
    "copy on write": torch._lazy_clone,
    "unaligned": lambda x: torch.frombuffer(
        bytearray(b"\0" + x.numpy().tobytes()), dtype=x.dtype, offset=1
    ),
    "mkldnn": torch.Tensor.to_mkldnn,
}


def update(x):
    y = x * 2 + x
    try:
        x += y
    except RuntimeError as error:
        return y, error
    return y, x


def outcome(f, prepare):
    source = torch.arange(1.0, 9.0)
    results = f(prepare(source))
    return source, [x.to_dense().clone() if torch.is_tensor(x) else x for x in results]


@pytest.mark.parametrize("kind", KINDS)
def test_an_unusual_tensor_follows_plain_ones(kind):
    translated = sot.symbolic_translate(update)
    for prepare in [torch.clone] * 2 + [KINDS[kind]] * 3:
        assert_same(outcome(translated, prepare), outcome(update, prepare))
    assert sot.stats(translated).native_ops > 0


def test_a_meta_tensor_follows_plain_ones():
    translated = sot.symbolic_translate(update)
    for device in ["cpu"] * 2 + ["meta"] * 3:
        assert {x.device.type for x in translated(torch.ones(8, device=device))} == {device}
    assert sot.stats(translated).native_ops > 0
