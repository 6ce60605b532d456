"""Exports PyTorch's models to Paddle and Paddle's to torch.fx, and compares them with eager."""

import paddle
import torch
import torchvision

from tests.export.samples import assert_close, program_of, run_paddle


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(20, 16)
        self.layer = torch.nn.TransformerDecoderLayer(16, 2, 32, activation="gelu")

    def forward(self, tokens):
        x = self.embedding(tokens)
        mask = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
        return self.layer(x, x, tgt_mask=mask).log_softmax(-1)


def to_paddle(model, *recorded, x):
    program = program_of(model.eval(), *([example] for example in recorded))
    assert_close(run_paddle(program.to_paddle(), program, x.numpy()), [model(x)], 1e-4)


def to_fx(model, *shapes):
    model.eval()
    *recorded, x = map(paddle.randn, shapes)
    module = program_of(model, *([example] for example in recorded)).to_fx()
    assert_close(module(torch.tensor(x.numpy())), [model(x)], 1e-4)


if __name__ == "__main__":
    torch.manual_seed(0)
    paddle.seed(0)
    to_paddle(torchvision.models.resnet18(), torch.randn(1, 3, 32, 32), x=torch.randn(1, 3, 32, 32))
    to_paddle(Decoder(), *(torch.randint(20, (n, 3)) for n in (4, 5)), x=torch.randint(20, (9, 3)))
    with torch.no_grad():  # The whole layer is then one call.
        encoder = torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
        to_paddle(encoder, torch.randn(2, 16, 32), x=torch.randn(2, 16, 32))
    to_fx(paddle.vision.models.resnet18(), [1, 3, 32, 32], [1, 3, 32, 32])
    to_fx(paddle.nn.TransformerEncoderLayer(16, 2, 32), [3, 4, 16], [3, 5, 16], [3, 9, 16])
