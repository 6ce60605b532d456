"""Everyday calls of transformers, as pytest tests. The first run downloads two small models.

Each repeats its calls until the switch takes them, and records values that must agree between
the modes.
"""

from collections.abc import Callable
from typing import Any

import pytest
import torch
import transformers

GPT2 = "distilbert/distilgpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The harbour was quiet before the storm",
    "Two plus two is",
    "A good recipe for bread starts with flour, water and",
    "Nobody had told the driver that the bridge was closed",
]
#: Batches of several sizes and lengths.
BATCHES = [SENTENCES[start : start + size] for size in (1, 2, 3) for start in range(4)]

Record = Callable[[str, object], None]


def tokenizer_of(name: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if tokenizer.pad_token is None:
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    return tokenizer


def encode(tokenizer: Any, batch: list[str], kind: str = "pt") -> Any:
    return tokenizer(batch, padding=True, return_tensors=kind)


@pytest.mark.parametrize("kind", ["np", "pt"])
def test_tokenizer(record_property: Record, kind: str) -> None:
    tokenizer, numbers = tokenizer_of(MINILM), []
    for batch in BATCHES:
        ids = encode(tokenizer, batch, kind)["input_ids"]
        assert tokenizer.batch_decode(ids, skip_special_tokens=True) == [s.lower() for s in batch]
        numbers += ids.flatten().tolist()
    record_property("compared", {"ids": numbers})


def test_feature_extraction_pipeline(record_property: Record) -> None:
    extract = transformers.pipeline("feature-extraction", model=MINILM, device="cpu")
    features = [item[0][0] for batch in BATCHES for item in extract(batch)]
    record_property("compared", {"features": features})


def test_text_generation_pipeline(record_property: Record) -> None:
    write = transformers.pipeline("text-generation", model=GPT2, device="cpu")
    results = write(SENTENCES, max_new_tokens=8, do_sample=False)
    texts = [result[0]["generated_text"] for result in results]
    assert all(map(str.startswith, texts, SENTENCES))
    record_property("compared", {"texts": texts})


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"do_sample": False, "repetition_penalty": 1.3}, id="greedy"),
        pytest.param({"do_sample": True, "top_k": 20, "top_p": 0.9}, id="sampling"),
        pytest.param({"do_sample": False, "num_beams": 3, "no_repeat_ngram_size": 2}, id="beams"),
    ],
)
def test_generate(record_property: Record, options: dict[str, Any]) -> None:
    tokenizer, model = tokenizer_of(GPT2), transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    torch.manual_seed(0)
    tokens = []
    for batch in SENTENCES[:2], SENTENCES[2:]:
        inputs = encode(tokenizer, batch) | {"pad_token_id": tokenizer.pad_token_id}
        tokens += model.generate(**inputs, max_new_tokens=12, **options).flatten().tolist()
    record_property("compared", {"tokens": tokens, "next draw": torch.rand(1).item()})


def test_training_steps(record_property: Record) -> None:
    torch.manual_seed(0)
    tokenizer = tokenizer_of(MINILM)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MINILM).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, len(BATCHES))

    def step(batch: list[str]) -> float:
        labels = torch.tensor([SENTENCES.index(sentence) % 2 for sentence in batch])
        loss = model(**encode(tokenizer, batch), labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        return float(loss.item())

    losses = [step(batch) for batch in BATCHES]
    record_property("compared", {"losses": losses, "head": model.classifier.weight.tolist()})
