"""Convolution, pooling and attention against PyTorch's own."""

import pytest
import torch
from torch import nn

import sot
from tests.frameworks.matmuls import TILED, check, whole
from tests.frameworks.spec_checks import check_native, check_translation, lines
from tests.frameworks.torch_library import TORCH
from tests.support.compare import assert_same


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


SCOPE = {
    "big": normal(2, 4, 9, 11),
    "taps": normal(6, 2, 3, 2),
    "six": normal(6),
    "attend": nn.functional.scaled_dot_product_attention,
    "resize": nn.functional.interpolate,
    "hidden": torch.tensor([[False] * 9] + [[True, False, True] * 3] * 3),
    "holes": torch.tensor([[[1, torch.nan, 2, 3], [-torch.inf, -torch.inf, torch.inf, 0]]]),
}
NATIVE = lines("""
    F.conv2d(big, taps, six, 2, 1, 1, 2); F.conv2d(big, taps, None, (1, 3), (2, 0), (2, 3), 2)
    F.conv2d(big, taps, padding="same", dilation=(1, 3), groups=2); F.conv2d(big[0, :2], taps)
    F.conv2d(big[:, :2], taps, padding="valid")
    F.conv1d(big[0, :, :6], taps[:, 0].mT.mT.repeat(1, 2, 1))
    F.conv2d(big.contiguous(memory_format=torch.channels_last), taps, groups=2).relu()
    F.conv2d(big, taps[:4, :1], None, 2, 2, groups=4); F.conv2d(big[:, ::2].mT, taps.mT, six, 1, 5)
    F.conv_transpose2d(big, taps[:4], six[:4], (2, 3), (1, 0), 1, 2, (1, 2))
    F.conv_transpose1d(big[0], taps[:, 0].repeat(2, 1, 1)[:9]); F.conv_transpose2d(big[0], taps[2:])
    torch._foreach_norm([big, six, holes]); torch._foreach_norm([big, taps], 1)
    F.max_pool2d(big, 3, 2, 1); F.max_pool2d(big, (2, 3), ceil_mode=True); F.max_pool2d(big[0], 2)
    F.max_pool2d(big, 2, 1, 1, 2); F.max_pool1d(big[0], 3, 2, 1); F.max_pool1d(holes, 2, 1, 1)
    F.avg_pool2d(big, 3, 2, 1); F.avg_pool2d(big, 4, 3, 1, True)
    F.avg_pool2d(big, 4, 3, 1, True, False)
    F.avg_pool2d(big, (3, 11)); F.avg_pool1d(big[0], 2); F.avg_pool2d(big.double(), (9, 1))
    F.adaptive_avg_pool2d(big, 1); F.adaptive_avg_pool2d(big, (3, None))
    F.adaptive_avg_pool1d(x, 2)
    attend(big, big, big, is_causal=True); attend(big[:, :, :4], big, big, hidden, scale=0.3)
    attend(big[:, :, :4], big, big[..., :5], big[0, 0, :4, :9])
    attend(big[:, :, :4], big, big, is_causal=True)
    attend(big, big[:, :2], big[:, 2:], big[0, :, :, :9], enable_gqa=True); attend(x, y, z)
    attend(big[:, :, :1], big[:, :1], big[:, 2:3], hidden[1:2], enable_gqa=True)
    attend(big[:, :, :1], big, big, hidden[:1]); attend(wide, wide, wide, is_causal=True)
    attend(big, big[:1], big[:1]); attend(holes.mT, holes.mT, holes.mT)
    attend(big, big, big, is_causal=True, scale=0.3)
    F.instance_norm(big); F.instance_norm(big[0], weight=big[1, 0, :, 0], eps=0.1)
    F.instance_norm(big, six[:4], six[2:].abs(), six[1:5], six[2:], use_input_stats=False)
    F.prelu(big, six[:4]); F.prelu(holes, six[:1]); F.prelu(six, six[0]); F.prelu(x, v)
    F.prelu(big.bfloat16(), six[:4].bfloat16()).float()
    resize(big, scale_factor=2); resize(big, (27, 77)); resize(big, (5, 30)); resize(big[0], 4)
    resize(big, scale_factor=(1.7, 0.5)); resize(big[None], scale_factor=(1, 3, 1.5))
    resize(big, scale_factor=2, mode="bilinear"); resize(big, (4, 300), mode="bilinear")
    resize(big, (20, 1), mode="bilinear", align_corners=True); resize(big[0], 50, mode="linear")
    resize(big, scale_factor=(1, 7.3), mode="bilinear"); resize(big, (9, 11), mode="bilinear")
    resize(big[None], (3, 20, 7), mode="trilinear", align_corners=True)
    resize(holes, scale_factor=2, mode="linear"); resize(holes, 7)
    torch.einsum("...ij,...kj", big, big[0]); torch.einsum("b...j,bj->...b", big, big[:, 0, 0])
""")
LEFT_TO_TORCH = lines("""
    F.conv2d(big.double(), taps.double(), groups=2); F.conv2d(big[:0], taps, groups=2)
    F.max_pool2d(big, 2, 2, 1, ceil_mode=True); F.avg_pool2d(big, 2, divisor_override=3)
    F.adaptive_avg_pool2d(big, 4); attend(big[:1], big, big)
    attend(big, big[:, :, :0], big[:, :, :0]); attend(big, big, big, is_causal=True, scale=0.0)
    F.instance_norm(big, six[:4] * 1, six[2:].abs()); resize(big.double(), scale_factor=2)
    resize(big, scale_factor=2.05); resize(big, scale_factor=1.05, mode="bilinear")
    resize(big.contiguous(memory_format=torch.channels_last), scale_factor=2)
""")


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("source", NATIVE)
def test_native(source):
    check_native(TORCH, source, **SCOPE)


@pytest.mark.parametrize("source", LEFT_TO_TORCH)
def test_left_to_torch(source):
    check_translation(TORCH, source, **SCOPE)


def tensor(*shape):
    return torch.from_numpy(whole(*shape))


def residual(x, first, second):
    hidden = nn.functional.conv2d(x, first, padding=1).clamp(0, 3)
    return nn.functional.max_pool2d(nn.functional.conv2d(hidden, second) + x, 3, 2, 1)


def test_a_block_is_native_at_changing_sizes():
    weights = tensor(48, 40, 3, 3), tensor(40, 48, 1, 1)
    sizes = [(2, 14, 14), (3, 17, 9), (2, 3, 30), (5, 2, 2)]
    check(residual, *[(tensor(n, 40, h, w), *weights) for n, h, w in sizes])


def test_interpolation_is_native_at_changing_sizes():
    def merge(coarse, fine):
        doubled = nn.functional.interpolate(coarse, scale_factor=2)
        return doubled, fine + nn.functional.interpolate(coarse, fine.shape[2:], mode="bilinear")

    sizes = [(5, 7, 10, 14), (6, 9, 12, 17), (30, 40, 77, 90), (8, 3, 2, 50)]
    translated = sot.symbolic_translate(merge)
    for h, w, *fine in sizes * 3:
        arguments = normal(2, 3, h, w), normal(2, 3, *fine)
        assert_same(translated(*arguments), merge(*arguments))
    assert sot.stats(translated).native_ops == sot.stats(translated).ops


def test_a_masked_filter_lets_nothing_through():
    x, w = normal(1, 48, 16, 16), normal(48, 48, 3, 3) * (torch.arange(3) < 1)
    f = sot.symbolic_translate(lambda x, w: nn.functional.conv2d(x, w, padding=1) * 2)
    for _ in range(3):
        assert not f(x, w)[..., 0].any()
    assert sot.stats(f).native_ops == (2 if TILED else 1)


def test_an_infinity_stays_one():
    f = sot.symbolic_translate(lambda x, w: nn.functional.conv2d(x, w, padding=1) + 1)
    x, w = torch.ones(1, 48, 16, 16), torch.ones(48, 48, 3, 3)
    for _ in range(3):
        f(x, w)
    x[0, 5, 7, 7] = torch.inf
    assert f(x, w).isposinf().sum() == 48 * 9
    assert sot.stats(f).native_ops == (2 if TILED else 1)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("masks", ["none", "padding", "both", "all padding"])
def test_the_encoder_fast_path(norm_first, masks):
    torch.manual_seed(0)
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(16, 2, 24, 0, activation, 1e-5, True, norm_first).eval()
    padding = torch.arange(7) >= torch.tensor([[7], [0 if masks == "all padding" else 4]])
    causal = torch.ones(7, 7, dtype=torch.bool).triu(1)
    arguments = normal(2, 7, 16), causal if masks == "both" else None
    arguments += (None if masks == "none" else padding,)

    def run(x, mask, padding):
        attended, _ = layer.self_attn(x, x, x, padding, False, mask)
        return layer(x, mask, padding), attended

    f = sot.symbolic_translate(run)
    with torch.no_grad():
        for _ in range(3):
            assert_same(f(*arguments), run(*arguments))
    assert sot.stats(f).native_ops == sot.stats(f).ops > 0
