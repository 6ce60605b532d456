"""Pretrained language models on real text. The first run downloads them from huggingface.co."""

import functools

import torch
import transformers

import sot
from tests.support.harness import assert_compiled
from tools.snapshot import compare, snapshot

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"

BATCHES = [
    ["The cat sleeps on the warm windowsill.", "Markets fell sharply after the announcement."],
    ["Rain.", "A compiler turns source code into instructions that a processor can run."],
    ["She planted tomatoes in May.", "The train to Lisbon was late again.", "Is it far?"],
]


def test_minilm_embeds_sentences():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    model = transformers.AutoModel.from_pretrained(MINILM)
    translated = sot.symbolic_translate(model)
    with torch.no_grad():
        for sentences in BATCHES * 3:
            inputs = tokenizer(sentences, padding=True, return_tensors="pt")
            actual, expected = translated(**inputs), model(**inputs)
            assert type(actual) is type(expected)
            compare(snapshot(actual), snapshot(expected), sentences[0])
    assert_compiled(translated)


def test_distilgpt2_generates_without_retranslating():
    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILGPT2)
    model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
    generate = functools.partial(
        model.generate,
        **tokenizer("The history of the printing press begins", return_tensors="pt"),
        do_sample=False,
        min_new_tokens=64,
        max_new_tokens=64,
        pad_token_id=tokenizer.eos_token_id,
    )
    expected = generate()
    forward = model.forward = sot.symbolic_translate(model.forward)
    translations = []

    def count_translations(input_ids, scores):
        translations.append(sot.stats(forward).translations)
        return scores

    actual = generate(logits_processor=[count_translations])
    assert actual.tolist() == expected.tolist()
    assert_compiled(forward)
    assert translations[3:] == [translations[3]] * 61, sot.explain(forward)
