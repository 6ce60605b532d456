"""The jobs. Each downloads its model from the Hugging Face hub when it is first built."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from tools.bench.workload import Fn

REVIEWS = [
    "Too salty for me.",
    "The ferry left on time, the cabin was warm, and we slept all the way to the islands.",
    "A slow start, but the ending is worth the wait.",
    (
        "After a week the handle came off, and when I asked for a spare part I was told that the "
        "model had been withdrawn and that nothing could be done for me."
    ),
    "The museum is closed on Mondays and on the first day of each month.",
    "Works as described.",
    (
        "I had expected a dry account of the siege, but the author has found so many letters and "
        "diaries that the town comes to life, and I read the last three chapters in a single night."
    ),
    "The tent stayed dry through a weekend of rain.",
]
QUESTIONS = ["How do tides work?", "Suggest a few things to pack for a week in the mountains."]
NEW_TOKENS, PROMPT_TOKENS = 32, 256
_MINILM, _SMOLLM = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"


class Case(NamedTuple):
    """A built job. A pass calls `run` on each of the inputs."""

    model: Any
    run: Fn
    inputs: list[Any]
    #: The keywords of one call of the model, for the peers that take an ONNX file.
    example: dict[str, Any] | None = None


class Job(NamedTuple):
    """A named case."""

    group: str
    build: Callable[[], Case]
    peers: tuple[str, ...] = ()
    #: Of the largest error, relative to the largest element; or of the share of tokens that differ.
    tolerance: float = 2e-3


def _libraries() -> tuple[Any, Any]:
    transformers = importlib.import_module("transformers")
    transformers.logging.set_verbosity_error()
    return importlib.import_module("torch"), transformers


def _documents(count: int, first: int, sentences: int = 1) -> list[str]:
    cycle = REVIEWS * (count + sentences)
    return [" ".join(cycle[first + 3 * n :][:sentences]) for n in range(count)]


def _embed(name: str, batches: list[list[str]]) -> Case:
    torch, transformers = _libraries()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name).eval()
    tokenize = functools.partial(tokenizer, padding=True, return_tensors="pt")

    def run(texts: list[str]) -> Any:
        tokens = tokenize(texts)
        weights = tokens["attention_mask"][..., None]
        return torch.nn.functional.normalize((model(**tokens)[0] * weights).sum(1))

    return Case(model, torch.inference_mode()(run), batches, dict(tokenize(REVIEWS[:3])))


def _sentiment() -> Case:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    classifier = _libraries()[1].pipeline("text-classification", name, device="cpu")
    return Case(classifier.model, lambda text: classifier(text)[0]["score"], REVIEWS)


def _resnet50() -> Case:
    torch = _libraries()[0]
    model = importlib.import_module("timm").create_model("resnet50.a1_in1k", pretrained=True).eval()
    images = [torch.randn(1, 3, 224, 224) for _ in range(4)]
    return Case(model, torch.inference_mode()(lambda x: model(x=x)), images, {"x": images[0]})


def _smollm(weights: str) -> Any:
    torch, transformers = _libraries()
    dtype = torch.bfloat16 if weights == "bfloat16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(_SMOLLM, dtype=dtype).eval()
    if weights == "int8":
        torchao = importlib.import_module("torchao.quantization")
        torchao.quantize_(model, torchao.Int8WeightOnlyConfig(set_inductor_config=False))
    return model


def _chat(weights: str) -> Case:
    model, tokenizer = _smollm(weights), _libraries()[1].AutoTokenizer.from_pretrained(_SMOLLM)
    prompts = [
        tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )["input_ids"]
        for question in QUESTIONS
    ]
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    return Case(model, lambda ids: model.generate(ids, do_sample=False, **lengths), prompts)


def _prompt(weights: str) -> Case:
    torch, transformers = _libraries()
    model, tokenizer = _smollm(weights), transformers.AutoTokenizer.from_pretrained(_SMOLLM)
    ids = tokenizer(" ".join(REVIEWS * 3), return_tensors="pt")["input_ids"][:, :PROMPT_TOKENS]
    run = torch.inference_mode()(lambda ids: model(ids, logits_to_keep=1).logits)
    return Case(model, run, [ids])


def _t5() -> Case:
    name, transformers = "google-t5/t5-small", _libraries()[1]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval()

    def run(text: str) -> Any:
        tokens = tokenizer(f"translate English to French: {text}", return_tensors="pt")
        return model.generate(**tokens, max_new_tokens=24)

    return Case(model, run, REVIEWS[1:4])


def _whisper() -> Case:
    torch, transformers = _libraries()
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    options = {"min_new_tokens": 16, "max_new_tokens": 16, "language": "en"}
    # The work does not depend on what is said.
    spectrum = torch.randn(1, 80, 3000) / 3
    return Case(model, lambda x: model.generate(x, **options), [spectrum])


def _training(model: Any, optimizer: Any, loss_of: Fn, batches: list[Any]) -> Case:
    clip = _libraries()[0].nn.utils.clip_grad_norm_

    def step(batch: Any) -> Any:
        loss = loss_of(batch)
        loss.backward()
        clip(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return Case(model.train(), step, batches)


def _distilbert(*, lora: bool) -> Case:
    name, (torch, transformers) = "distilbert/distilbert-base-uncased", _libraries()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    if lora:
        peft = importlib.import_module("peft")
        adapters = {"target_modules": ["q_lin", "v_lin"], "lora_dropout": 0.05}
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", **adapters))
    labels = {"labels": torch.tensor([0, 1, 1, 0])}
    batches = [
        dict(tokenizer(_documents(4, n), padding=True, return_tensors="pt")) | labels
        for n in (0, 1)
    ]
    optimizer = torch.optim.AdamW((p for p in model.parameters() if p.requires_grad), lr=2e-5)
    return _training(model, optimizer, lambda batch: model(**batch).loss, batches)


def _resnet18() -> Case:
    torch, timm = _libraries()[0], importlib.import_module("timm")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    batches = [(torch.randn(8, 3, 112, 112), torch.randint(10, [8])) for _ in range(2)]
    loss = torch.nn.functional.cross_entropy
    return _training(model, optimizer, lambda batch: loss(model(batch[0]), batch[1]), batches)


_ONNX, _LLAMA, _INDUCTOR = ("onnxruntime", "openvino"), ("llama.cpp",), ("inductor",)
_QUERIES = [[text] for text in REVIEWS]
_BATCHES = [_documents(8, 0), _documents(5, 1, 2), _documents(8, 2, 3), _documents(3, 4)]

JOBS = {
    "minilm_query": Job("inference", lambda: _embed(_MINILM, _QUERIES * 2), _ONNX),
    "minilm_batch": Job("inference", lambda: _embed(_MINILM, _BATCHES), _ONNX),
    "mpnet": Job(
        "inference", lambda: _embed("sentence-transformers/all-mpnet-base-v2", _QUERIES), _ONNX
    ),
    "sentiment": Job("inference", _sentiment),
    "resnet50": Job("inference", _resnet50, _ONNX),
    # Logits in bfloat16 often tie, and all the tokens after one other choice differ.
    "chat_bfloat16": Job("generation", lambda: _chat("bfloat16"), _LLAMA, 0.5),
    "chat_float32": Job("generation", lambda: _chat("float32")),
    "t5": Job("generation", _t5),
    "whisper": Job("generation", _whisper),
    "chat_int8": Job("int8", lambda: _chat("int8"), _LLAMA),
    "prompt_bfloat16": Job("prompts", lambda: _prompt("bfloat16"), _LLAMA, 5e-2),
    "prompt_int8": Job("prompts", lambda: _prompt("int8"), _LLAMA),
    "distilbert": Job("training", lambda: _distilbert(lora=False), _INDUCTOR, 2e-2),
    "lora": Job("training", lambda: _distilbert(lora=True), _INDUCTOR, 2e-2),
    "resnet18": Job("training", _resnet18, _INDUCTOR, 2e-2),
}
