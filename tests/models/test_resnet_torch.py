"""torchvision's ResNet-18, unmodified and at full size."""

import pytest
import torch
import torchvision

import sot
from tests.support.harness import assert_compiled
from tests.support.inputs import tensor
from tools.snapshot import compare, snapshot


@pytest.mark.parametrize("gradients", [False, True])
def test_resnet18_is_captured_whole(gradients):
    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    # Untrained batch norm is the identity, which would hide a wrong folding.
    torch.optim.swa_utils.update_bn([tensor(4, 3, 64, 64)], model)
    translated = sot.symbolic_translate(model.eval())
    with torch.set_grad_enabled(gradients):
        for call in range(3):
            image = tensor(1, 3, 224, 224)
            actual = translated(image)
            assert actual.requires_grad == gradients
            compare(snapshot(actual), snapshot(model(image)), f"call {call + 1}")
    assert_compiled(translated)
    assert sot.stats(translated).graph_breaks == 0, sot.explain(translated)
