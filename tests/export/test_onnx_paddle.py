"""`to_onnx` with Paddle."""

import paddle
import pytest
from paddle import nn

from tests.export.samples import assert_close, onnx_runner, program_of

IMAGES = [4, 3, 40, 48], [5, 3, 44, 52], [1, 3, 97, 66]


def up_and_down():
    return nn.Sequential(
        nn.Conv2D(3, 4, 3, 2, [0, 1, 2, 1]),
        nn.AvgPool2D(3, 2, 1),
        nn.Upsample(scale_factor=1.5),
        nn.Conv2DTranspose(4, 3, 3, 2, 1, 1),
        nn.Upsample(scale_factor=2, mode="bilinear", align_mode=1),
        nn.Upsample([9, 11], mode="bilinear"),
    )


@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (paddle.vision.models.resnet18, IMAGES),
        (up_and_down, IMAGES),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32), ([3, 5, 16], [4, 7, 16], [1, 40, 16])),
    ],
)
@pytest.mark.filterwarnings("error:the export takes only some sizes")
def test_a_model_runs_at_other_sizes(make, shapes, tmp_path):
    paddle.seed(0)
    model = make()
    model.eval()
    *examples, x = map(paddle.randn, shapes)
    run = onnx_runner(program_of(model, *([example] for example in examples)), tmp_path)
    assert_close(run(x.numpy()), [model(x)], 1e-4)
