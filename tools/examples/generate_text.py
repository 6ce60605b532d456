"""Wraps a pretrained language model in one line, and times its `generate` against the original's.

The first run downloads distilgpt2 (350 MB) from huggingface.co.
"""

import time
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

import sot

NAME = "distilbert/distilgpt2"
TOKENS = 64
REPEATS = 5


def timed(model: Any, prompt: dict[str, Any]) -> tuple[list[int], float]:
    """Return the tokens that a model generates, and the seconds that it takes."""
    start = time.perf_counter()
    (tokens,) = model.generate(
        **prompt,
        do_sample=False,
        min_new_tokens=TOKENS,
        max_new_tokens=TOKENS,
        pad_token_id=model.config.eos_token_id,
    )
    return tokens.tolist(), time.perf_counter() - start


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    prompt = tokenizer("The history of the printing press begins", return_tensors="pt")
    model = sot.symbolic_translate(AutoModelForCausalLM.from_pretrained(NAME))
    eager = sot.original(model)

    (expected, _), (tokens, first) = timed(eager, prompt), timed(model, prompt)
    if tokens != expected:
        raise SystemExit("sot and eager generated different tokens")
    print(tokenizer.decode(tokens).strip())
    rounds = [(timed(eager, prompt)[1], timed(model, prompt)[1]) for _ in range(REPEATS)]
    before, after = (min(times) for times in zip(*rounds, strict=True))
    print(f"\neager: {TOKENS / before:.0f} tokens/s")
    print(f"sot:   {TOKENS / after:.0f} tokens/s, {before / after:.2f} times as fast")
    print(f"       (the first call, which records and compiles, took {first:.1f} s)")


if __name__ == "__main__":
    main()
