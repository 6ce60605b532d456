"""`to_onnx` with PyTorch. The first run downloads two models from huggingface.co."""

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F

import sot
from tests.export.samples import assert_close, onnx_runner, program_of

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def recorded(function, *calls):
    """As `program_of`, without the time that machine code for a large model takes."""
    translated = sot.symbolic_translate(function, backend="replay")
    for args in calls:
        translated(*args)
    return sot.explain(translated).programs[-1]


def test_minilm_embeds_padded_sentences(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    model = transformers.AutoModel.from_pretrained(MINILM)

    def embed(input_ids, attention_mask):
        return model(input_ids, attention_mask[:, None, None, :].bool()).last_hidden_state

    def tokens(*sentences):
        batch = tokenizer(list(sentences), padding=True, return_tensors="pt")
        return batch["input_ids"], batch["attention_mask"]

    calls = tokens("Rain.", "It is far."), tokens("Yes.", "No.", "The train was late again.")
    run = onnx_runner(recorded(embed, *calls), tmp_path)
    long = "A compiler turns source code into instructions that a processor can run."
    for batch in (tokens(long), tokens("Snow.", long, "The cat sleeps.", "Why?", "Markets fell.")):
        assert_close(run(*batch), [model(*batch).last_hidden_state], 1e-4)


def test_resnet50_takes_any_batch_and_image_size(tmp_path):
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    program = recorded(model, [torch.randn(4, 3, 40, 48)], [torch.randn(5, 3, 44, 52)])
    run = onnx_runner(program, tmp_path)
    for shape in ((1, 3, 224, 224), (2, 3, 37, 101)):
        x = torch.randn(shape)
        assert_close(run(x), [model(x).logits], 1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv2d(4, 6, (2, 3), stride=(3, 2), padding=(0, 2), dilation=(1, 2), groups=2),
        lambda: nn.Sequential(nn.Conv2d(4, 2, 4, padding="same"), nn.GroupNorm(1, 2), nn.SiLU()),
        lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3, 2), nn.MaxPool1d(2)),
        lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
        lambda: nn.AvgPool2d(2),
        lambda: nn.AvgPool2d(2, ceil_mode=True),
        lambda: lambda x: F.conv2d(x[:, :1], torch.tensor([[[[1.0, -1.0]]]])),
        lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        lambda: nn.Upsample(scale_factor=1.5),
        lambda: nn.Upsample(scale_factor=1.5, mode="bilinear"),
        lambda: nn.Upsample((7, 30), mode="bilinear", align_corners=True),
        lambda: lambda x: x + F.interpolate(F.max_pool2d(x, 2), x.shape[2:], mode="bilinear"),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_windows_fit_every_remainder(make, tmp_path):
    layer = make()
    calls = [torch.randn(2, 4, 20, 24)], [torch.randn(3, 4, 26, 34)]
    run = onnx_runner(program_of(layer, *calls), tmp_path)
    for size in (9, 10, 11):
        x = torch.randn(1, 4, size, size + 3)
        assert_close(run(x), [layer(x)], 1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_attention_with_masks(dtype, tmp_path):
    def attend(q, k, mask):
        causal = F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)
        masked = F.scaled_dot_product_attention(q[:, :2], k, k, mask, scale=0.3)
        return causal, masked, torch.einsum("bhqd,bgkd->qk", q, k)

    def inputs(queries, keys):
        mask = torch.rand(queries, keys) < 0.7
        mask[0] = False
        return *(torch.randn(1, *s, 8, dtype=dtype) for s in ((4, queries), (2, keys))), mask

    run = onnx_runner(program_of(attend, inputs(3, 5), inputs(6, 7)), tmp_path)
    for args in (inputs(1, 9), inputs(200, 150)):
        assert_close(run(*args), attend(*args), 1e-4)


def test_an_input_spec_makes_one_call_enough(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(64, 2))
    translated = sot.symbolic_translate(model, input_spec=[sot.InputSpec([None, 3, 6, 6])])
    with torch.enable_grad():
        translated(torch.randn(3, 3, 6, 6))
    x = torch.randn(1, 3, 6, 6)
    assert_close(onnx_runner(sot.explain(translated).programs[-1], tmp_path)(x), [model(x)], 1e-5)


def test_weights_keep_their_keys_and_dtype(tmp_path):
    import onnx

    model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 4)).half()
    *calls, (x,) = ([torch.randn(rows, 32).half()] for rows in (2, 3, 99))
    assert_close(onnx_runner(program_of(model, *calls), tmp_path)(x), [model(x)], 1e-3)
    weights = onnx.load(tmp_path / "model.onnx").graph.initializer
    halves = {weight.name for weight in weights if weight.data_type == onnx.TensorProto.FLOAT16}
    assert halves == set(model.state_dict())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (nn.Dropout, r"`dropout` at .*call `eval\(\)`"),
        (lambda: nn.BatchNorm1d(4), r"it writes to self.num_batches_tracked"),
        (lambda: nn.LSTM(4, 4), r"`lstm` at .*no counterpart"),
    ],
)
def test_refusals(make, message, tmp_path):
    with pytest.raises(NotImplementedError, match=message):
        program_of(make(), [torch.randn(3, 4)]).to_onnx(tmp_path / "model.onnx")


def test_a_break_in_a_submodule_refuses_every_program(tmp_path):
    class Branching(nn.Module):
        def forward(self, x):
            return x * 2 if x.sum() > 0 else x * 3

    translated = sot.symbolic_translate(nn.Sequential(nn.Tanh(), Branching(), nn.Linear(4, 2)))
    for _ in range(2):
        translated(torch.ones(3, 4))
    programs = sot.explain(translated).programs
    assert len(programs) > 1
    for program in programs:
        with pytest.raises(NotImplementedError, match=r"break at .*test_onnx_torch.py:\d+"):
            program.to_onnx(tmp_path / "model.onnx")
