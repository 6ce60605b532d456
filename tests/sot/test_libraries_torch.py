"""A translated module is still the module, to PyTorch and to the libraries built on it."""

import copy
import gc
import io
import pickle
import sys
import weakref

import accelerate
import dill
import peft
import pytest
import torch
import transformers
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import sot
from tests.support.harness import assert_compiled


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(4, 8), nn.Linear(8, 4)

    def encode(self, x):
        return torch.tanh(self.encoder(x)) * 2

    def forward(self, x):
        return self.decoder(self.encode(x))


def tiny_t5():
    config = transformers.T5Config(
        vocab_size=32, d_model=8, d_kv=4, d_ff=16, num_layers=1, num_heads=2
    )
    config.decoder_start_token_id = 0
    return transformers.T5ForConditionalGeneration(config).eval()


def test_methods_are_translated_and_counted():
    model, x = Coder(), torch.randn(3, 4)
    g = sot.symbolic_translate(model)
    for name in ("encode", "forward", "__call__") * 2:
        torch.testing.assert_close(getattr(g, name)(x), getattr(model, name)(x))
        assert getattr(g, name).__self__ is g
    assert (sot.stats(g).calls, sot.stats(g).cache_hits, sot.stats(g.encode).calls) == (6, 3, 2)
    for program in sot.explain(g).programs:
        assert [value.name for value in program.inputs if value.weight is None] == ["x"]
    assert not sot.is_translated(g.state_dict)


def test_generate_runs_the_encoder_and_the_decoder_natively():
    model, ids = tiny_t5(), torch.tensor([[3, 4, 5, 6]])
    g = sot.symbolic_translate(model)
    for _ in range(2):
        assert torch.equal(g.generate(ids, max_length=5), model.generate(ids, max_length=5))
    names = {value.name for program in sot.explain(g).programs for value in program.inputs}
    for part in ("encoder", "decoder"):
        assert any(f"{part}.block.0" in name for name in names), names
    assert sot.stats(g).native_ops > 0.8 * sot.stats(g).ops
    assert sot.stats(g).fallbacks == 0


def test_training_false_holds_for_methods_but_not_between_them():
    class Energy(Coder):
        def forward(self, x):
            with torch.enable_grad():
                x = x.detach().requires_grad_()
                sot.psdb.fallback()
                return torch.autograd.grad(self.encode(x).sum(), x)[0]

    model, x = Energy(), torch.randn(3, 4)
    g = sot.symbolic_translate(model, training=False)
    for _ in range(3):
        torch.testing.assert_close(g(x), model(x))
        assert not g.encode(x).requires_grad
        assert model.encode(x).requires_grad


def test_hooks_are_given_the_wrapper_and_follow_a_copy():
    g, seen, x = sot.symbolic_translate(Coder()), [], torch.randn(3, 4)
    g.register_forward_hook(lambda module, args, result: seen.append(module))
    g.encode_again = g.encode
    twin = copy.deepcopy(g)
    g(x), g(x), twin(x)
    assert seen == [g, g, twin]
    assert twin.encode_again.__self__ is twin
    assert next(g.modules()) is g


@pytest.mark.parametrize("training", [True, False])
def test_torch_load_with_weights_only(training):
    model, x, file = nn.Sequential(Coder()), torch.randn(3, 4), io.BytesIO()
    model[0] = sot.symbolic_translate(model[0], input_spec=[sot.InputSpec([None, 4])])
    torch.save(sot.symbolic_translate(model, training=training), file)
    expected = model(x)
    nn.init.zeros_(model[0].decoder.weight)
    file.seek(0)
    with torch.serialization.safe_globals([Coder, nn.Linear, nn.Sequential]):
        loaded = torch.load(file, weights_only=True)
    for _ in range(3):
        torch.testing.assert_close(loaded(x), expected)
    assert loaded(x).requires_grad == training
    assert_compiled(loaded[0])


def test_a_model_that_holds_its_own_method_pickles():
    g, x = sot.symbolic_translate(Coder()), torch.randn(3, 4)
    g.forward = sot.symbolic_translate(g.forward, training=False)
    loaded = pickle.loads(pickle.dumps(g))
    assert loaded.forward.__self__ is loaded
    torch.testing.assert_close(loaded(x), g(x))


@pytest.mark.parametrize("through_original", [False, True])
@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: nn.LazyLinear(4), lambda module: module(torch.ones(4))),
        (lambda: nn.Linear(4, 4), parametrizations.weight_norm),
        (lambda: nn.Linear(4, 4), lambda module: prune.l1_unstructured(module, "weight", 0.5)),
    ],
)
def test_both_follow_a_change_of_class(make, change, through_original):
    model, x = make(), torch.randn(3, 4)
    g = sot.symbolic_translate(model)
    change(model if through_original else g)
    for _ in range(3):
        torch.testing.assert_close(g(x), model(x))
    assert g.__class__ is type(model)
    assert sot.stats(g).cache_hits > 0
    if parametrize.is_parametrized(g):
        parametrize.remove_parametrizations(g, "weight")
        assert g.__class__ is type(model) is nn.Linear


def test_wrapping_a_model_at_each_call_records_twice_at_most():
    class Typed(Coder):
        def forward(self, x):
            return super().forward(x.to(next(self.parameters()).dtype))

    model, x = Typed(), torch.randn(3, 4)
    beside = sot.symbolic_translate(model, training=False)
    for _ in range(8):
        torch.testing.assert_close(sot.symbolic_translate(model)(x), model(x))
    assert sot.stats(sot.symbolic_translate(model)).cache_hits >= 6
    assert vars(beside) is vars(model)
    torch.testing.assert_close(
        torch.compile(model, backend="eager", fullgraph=True)(x), copy.deepcopy(model)(x)
    )
    torch.compiler.reset()
    gone = weakref.ref(model)
    del model, beside
    gc.collect()
    assert gone() is None


def test_dill_sends_a_function_of_the_main_script_by_value(monkeypatch):
    # Hugging Face's datasets tell by these bytes whether a function has been edited.
    main, stored = sys.modules["__main__"], []
    monkeypatch.setattr(main, "scale", None, raising=False)
    for gain in (2, 3):
        exec(f"def scale(x): return x * {gain} + 1", vars(main))
        main.scale = sot.symbolic_translate(main.scale)
        stored.append(dill.dumps(main.scale))
    loaded = dill.loads(stored[0])
    assert sot.is_translated(loaded)
    assert loaded(torch.ones(1)) == 3


def train(model, optimizer, x, backward=torch.Tensor.backward):
    for _ in range(3):
        optimizer.zero_grad()
        backward(model(x).square().sum())
        optimizer.step()


@pytest.mark.parametrize("precision", ["no", "bf16"])
def test_accelerate(precision):
    accelerate.state.AcceleratorState._reset_state(True)
    accelerator, x = accelerate.Accelerator(cpu=True, mixed_precision=precision), torch.randn(3, 4)
    reference = Coder()
    g = sot.symbolic_translate(copy.deepcopy(reference))
    for model in (reference, g):
        prepared = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.01))
        train(*prepared, x, accelerator.backward)
        assert accelerator.unwrap_model(prepared[0], keep_fp32_wrapper=False) is model
    torch.testing.assert_close(g.state_dict(), reference.state_dict())
    torch.testing.assert_close(g(x), reference(x))
    assert sot.stats(g).cache_hits > 0
    assert sot.is_translated(g.forward)


@pytest.mark.parametrize("wraps_first", [True, False])
def test_peft(wraps_first, tmp_path):
    model, ids = tiny_t5(), torch.tensor([[3, 4, 5, 6]])
    config = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", r=2, init_lora_weights=False)
    if wraps_first:
        tuned = peft.get_peft_model(g := sot.symbolic_translate(model), config)
    else:
        tuned = g = sot.symbolic_translate(peft.get_peft_model(model, config))
    tuned.eval()
    for _ in range(2):
        actual = tuned(input_ids=ids, labels=ids).logits
        torch.testing.assert_close(actual, model(input_ids=ids, labels=ids).logits)
    assert sot.stats(g).native_ops > 0
    tuned.save_pretrained(tmp_path)
    merged = tuned.merge_and_unload()
    torch.testing.assert_close(merged(input_ids=ids, labels=ids).logits, actual)


def test_a_method_that_peft_forwards_is_translated():
    names = [name for name, layer in Coder().named_modules() if isinstance(layer, nn.Linear)]
    tuned = peft.get_peft_model(Coder(), peft.LoraConfig(r=2, target_modules=names))
    g, x = sot.symbolic_translate(tuned, training=False), torch.randn(3, 4)
    for _ in range(3):
        torch.testing.assert_close(g.encode(x), tuned.encode(x))
    assert sot.stats(g).native_ops > 0
    compiled = torch.compile(g, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), tuned(x))


def test_ddp(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group(
        "gloo", init_method=f"file://{tmp_path}/store", rank=0, world_size=1
    )
    try:
        reference, x = Coder(), torch.randn(3, 4)
        inside = sot.symbolic_translate(copy.deepcopy(reference))
        outside = sot.symbolic_translate(
            nn.parallel.DistributedDataParallel(copy.deepcopy(reference))
        )
        for model in (reference, nn.parallel.DistributedDataParallel(inside), outside):
            train(model, torch.optim.SGD(model.parameters(), 0.01), x)
    finally:
        torch.distributed.destroy_process_group()
    for g in (inside, outside):
        torch.testing.assert_close(list(g.parameters()), list(reference.parameters()))
        assert sot.stats(g).native_ops > 0


@pytest.mark.parametrize("scheduler_first", [True, False])
def test_a_scheduler_keeps_a_translated_step(scheduler_first):
    weights = []
    for translate in (lambda step: step, sot.symbolic_translate):
        weights.append(weight := nn.Parameter(torch.ones(64)))
        optimizer = torch.optim.Adam([weight])
        if not scheduler_first:
            optimizer.step = step = translate(optimizer.step)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
        if scheduler_first:
            optimizer.step = step = translate(optimizer.step)
        for _ in range(5):
            weight.grad = torch.ones(64)
            optimizer.step()
            scheduler.step()
    torch.testing.assert_close(*weights)
    assert sot.stats(step).calls == 5
    assert sot.stats(step).native_ops > 0


def test_stats_finds_a_step_beneath_a_scheduler():
    optimizer = torch.optim.SGD(Coder().parameters(), 0.1)
    optimizer.step = sot.symbolic_translate(optimizer.step)
    torch.optim.lr_scheduler.StepLR(optimizer, 2)
    optimizer.step()
    assert sot.stats(optimizer.step).calls == sot.explain(optimizer.step).stats.calls == 1


def test_training_false_holds_for_a_decorated_forward():
    class Decorated(Coder):
        @sot.symbolic_translate
        def forward(self, x):
            return self.encode(x)

    g, x = sot.symbolic_translate(Decorated(), training=False), torch.randn(3, 4)
    for function in (g, g.forward) * 3:
        assert not function(x).requires_grad
    torch.testing.assert_close(torch.fx.symbolic_trace(g)(x), g(x))
    torch.testing.assert_close(torch.compile(g, backend="eager", fullgraph=True)(x), g(x))


def test_accelerate_gives_a_wrapped_forward_back():
    accelerate.state.AcceleratorState._reset_state(True)
    accelerator, model = accelerate.Accelerator(cpu=True, mixed_precision="bf16"), Coder()
    model.forward = sot.symbolic_translate(model.forward)
    model = accelerator.unwrap_model(accelerator.prepare(model), keep_fp32_wrapper=False)
    assert sot.is_translated(model.forward)
    assert model(torch.ones(4)).dtype == torch.float32
