"""PyTorch workloads with seeded random weights."""

from typing import Any

from tools.bench.workload import Case, Fn, Workload

Tensor = Any


def normal(*shapes: tuple[int, ...]) -> Fn:
    """Return a `make_args` that gives one standard normal tensor per shape."""
    import torch

    def make_args(seed: int) -> tuple[Tensor, ...]:
        rng = torch.Generator().manual_seed(seed)
        return tuple(torch.randn(shape, generator=rng) for shape in shapes)

    return make_args


def tokens(vocabulary: int, length: int, seed: int) -> Tensor:
    """Return one row of random token ids."""
    import torch

    rng = torch.Generator().manual_seed(seed)
    return torch.randint(1, vocabulary, (1, length), generator=rng)


def without_grad() -> Fn:
    """Return a driver that calls under `torch.no_grad`."""
    import torch

    def drive(fn: Fn, *args: Any) -> Any:
        with torch.no_grad():
            return fn(*args)

    return drive


def with_backward(parameters: list[Tensor]) -> Fn:
    """Return a driver that gives the loss and its gradients."""

    def drive(fn: Fn, *args: Any) -> Any:
        for parameter in parameters:
            parameter.grad = None
        loss = fn(*args)
        loss.backward()
        return loss, [parameter.grad for parameter in parameters]

    return drive


def tiny() -> Case:
    """Two operations on 8 elements: nearly all of the time is the call itself."""

    def scale_shift(x: Tensor) -> Tensor:
        return x * 2 + 1

    return Case(scale_shift, normal((8,)))


def mlp() -> Case:
    """A module of four linear layers of width 64, at batch 1."""
    import torch
    from torch import nn

    class Policy(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.hidden = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
            self.head = nn.Linear(64, 64)

        def forward(self, x: Tensor) -> Tensor:
            for layer in self.hidden:
                x = torch.relu(layer(x))
            return self.head(x)

    torch.manual_seed(0)
    return Case(Policy().eval().requires_grad_(False), normal((1, 64)))


def branch() -> Case:
    """A branch on a tensor's value. Odd and even seeds take different sides."""

    def choose(x: Tensor) -> Tensor:
        x = x + 1
        if x.sum() > 0:  # noqa: SIM108
            y = x * 2 - 1
        else:
            y = x * x + 3
        return y * 0.5

    def make_args(seed: int) -> tuple[Tensor, ...]:
        (x,) = normal((64,))(seed)
        return (x if seed % 2 else x - 2,)

    return Case(choose, make_args)


def gelu_norm() -> Case:
    """Bias, GELU, residual and layer norm from primitives, on 2048 x 768."""
    import torch

    def block(x: Tensor, skip: Tensor, bias: Tensor, gain: Tensor, shift: Tensor) -> Any:
        h = x + bias
        h = 0.5 * h * (1 + torch.tanh(0.7978845608 * (h + 0.044715 * h**3))) + skip
        centred = h - h.mean(-1, keepdim=True)
        variance = (centred * centred).mean(-1, keepdim=True)
        return centred * torch.rsqrt(variance + 1e-5) * gain + shift

    return Case(block, normal((2048, 768), (2048, 768), (768,), (768,), (768,)))


def rms_rotary() -> Case:
    """RMSNorm, then rotary embedding of 16 heads, on 4 x 512 x 1024."""
    import torch

    def embed(x: Tensor, gain: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        h = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * gain
        h = h.view(x.shape[0], x.shape[1], 16, 64)
        low, high = h.chunk(2, dim=-1)
        return h * cos + torch.cat((-high, low), dim=-1) * sin

    def make_args(seed: int) -> tuple[Tensor, ...]:
        x, gain, angle = normal((4, 512, 1024), (1024,), (512, 1, 64))(seed)
        return x, gain, angle.cos(), angle.sin()

    return Case(embed, make_args)


def adam() -> Case:
    """An in-place Adam update of 50 tensors (1.3 million values) in a Python loop."""
    shapes = [(256, 256), (256,), (128, 512), (512,), (64,)] * 10

    def update(params: Any, grads: Any, means: Any, squares: Any, step: int) -> None:
        size = 1e-3 / (1 - 0.9**step)
        correction = 1 - 0.999**step
        for param, grad, mean, square in zip(params, grads, means, squares, strict=True):
            mean.mul_(0.9).add_(grad, alpha=0.1)
            square.mul_(0.999).addcmul_(grad, grad, value=0.001)
            param.sub_(size * mean / ((square / correction).sqrt() + 1e-8))

    def make_args(seed: int) -> tuple[Any, ...]:
        params, grads, means, roots = (
            [0.02 * tensor for tensor in normal(*shapes)(4 * seed + part)] for part in range(4)
        )
        return params, grads, means, [root * root + 1e-5 for root in roots], 100

    return Case(update, make_args)


def resnet18() -> Case:
    """torchvision ResNet-18 on one 224 x 224 image."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.resnet18().eval()
    for layer in model.modules():
        # Untrained batch norm is the identity, which would hide a wrong folding.
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.5, 1.5)
    return Case(model, normal((1, 3, 224, 224)), without_grad())


def bert() -> Case:
    """A MiniLM-sized BERT (6 layers, width 384) on 128 tokens, some of them padding."""
    import torch
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    config = BertConfig(
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=12,
        intermediate_size=1536,
    )

    def make_args(seed: int) -> tuple[Tensor, ...]:
        mask = (torch.arange(128) < 120 - seed % 64).long().unsqueeze(0)
        return tokens(config.vocab_size, 128, seed), mask

    return Case(BertModel(config).eval(), make_args, without_grad())


def vit_tiny() -> Case:
    """timm ViT-Tiny on one 224 x 224 image."""
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model("vit_tiny_patch16_224", pretrained=False).eval()
    return Case(model, normal((1, 3, 224, 224)), without_grad())


def encoder_train() -> Case:
    """Forward and backward of a 2-layer encoder of width 128, on 16 x 64 tokens."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(
        128, 4, 512, dropout=0.0, activation="gelu", batch_first=True
    )
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def loss(x: Tensor, target: Tensor) -> Tensor:
        return nn.functional.mse_loss(model(x), target)

    make_args = normal((16, 64, 128), (16, 64, 128))
    return Case(loss, make_args, with_backward(list(model.parameters())))


def lstm_train() -> Case:
    """Forward and backward of a hand-written LSTM: 32 steps, batch 16, width 64."""
    import torch

    torch.manual_seed(0)
    parameters = [
        (0.1 * torch.randn(shape)).requires_grad_() for shape in ((64, 256), (64, 256), (256,))
    ]
    from_input, from_hidden, bias = parameters

    def loss(sequence: Tensor, target: Tensor) -> Tensor:
        hidden = cell = torch.zeros_like(target)
        for t in range(sequence.shape[0]):
            gates = sequence[t] @ from_input + hidden @ from_hidden + bias
            write, keep, value, read = gates.chunk(4, dim=1)
            cell = keep.sigmoid() * cell + write.sigmoid() * value.tanh()
            hidden = read.sigmoid() * cell.tanh()
        return (hidden - target).square().mean()

    return Case(loss, normal((32, 16, 64), (16, 64)), with_backward(parameters))


def llama_decode() -> Case:
    """32 greedy steps of a 4-layer Llama whose KV cache grows with each step."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=2048,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=4,
    )
    model = LlamaForCausalLM(config).eval()

    def drive(forward: Fn, ids: Tensor) -> Tensor:
        cache, steps = None, []
        with torch.no_grad():
            for _ in range(32):
                output = forward(input_ids=ids, past_key_values=cache, use_cache=True)
                cache = output.past_key_values
                steps.append(output.logits[:, -1])
                ids = steps[-1].argmax(-1, keepdim=True)
        return torch.stack(steps)

    return Case(model.forward, lambda seed: (tokens(config.vocab_size, 16, seed),), drive)


WORKLOADS = [
    Workload("torch_tiny", "torch", "overhead", tiny),
    Workload("torch_mlp", "torch", "overhead", mlp),
    Workload("torch_branch", "torch", "overhead", branch),
    Workload("torch_gelu_norm", "torch", "fusion", gelu_norm),
    Workload("torch_rms_rotary", "torch", "fusion", rms_rotary),
    Workload("torch_adam", "torch", "fusion", adam),
    Workload("torch_resnet18", "torch", "inference", resnet18),
    Workload("torch_bert", "torch", "inference", bert),
    Workload("torch_vit_tiny", "torch", "inference", vit_tiny),
    Workload("torch_encoder_train", "torch", "training", encoder_train),
    Workload("torch_lstm_train", "torch", "training", lstm_train),
    Workload("torch_llama_decode", "torch", "decode", llama_decode),
]
