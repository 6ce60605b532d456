"""paddle.vision's ResNet-18, unmodified and at full size."""

import paddle
import pytest

import sot
from tests.support.harness import assert_compiled
from tests.support.inputs import array
from tools.snapshot import compare, snapshot


def images(count, size):
    return paddle.to_tensor(array(count, 3, size, size, dtype="float32"))


@pytest.mark.parametrize("gradients", [False, True])
def test_resnet18_is_captured_whole(gradients):
    paddle.seed(0)
    model = paddle.vision.models.resnet18()
    # Untrained batch norm is the identity, which would hide a wrong folding.
    model(images(4, 64))
    model.eval()
    translated = sot.symbolic_translate(model)
    with paddle.set_grad_enabled(gradients):
        for call in range(3):
            image = images(1, 224)
            actual = translated(image)
            assert actual.stop_gradient != gradients
            compare(snapshot(actual), snapshot(model(image)), f"call {call + 1}")
    assert_compiled(translated)
    assert sot.stats(translated).graph_breaks == 0, sot.explain(translated)
