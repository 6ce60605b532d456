"""Draws masks from PyTorch's stream. Its own loop takes one number at a time, on one thread."""

import functools

import torch

from sot import _core

#: Fewer would not repay moving the generator's state.
_LEAST_ELEMENTS = 4096
#: Of the state as `get_state` gives it, which checkpoints hold and so keeps its form.
_STATE_BYTES = 5056


def _fill_in_bulk(mask: torch.Tensor, probability: float, generator: torch.Generator) -> bool:
    before = generator.get_state()
    if before.nbytes != _STATE_BYTES:
        return False
    after = before.clone()
    _core.draw_torch_mask(after.data_ptr(), probability, mask.data_ptr(), mask.numel())
    # Another thread may have drawn meanwhile.
    if not generator.get_state().equal(before):
        return False
    generator.set_state(after)
    return True


@functools.cache
def _bulk_agrees() -> bool:
    """Some builds hand `bernoulli_` to MKL, which has a stream of its own."""
    generators = [torch.Generator("cpu").manual_seed(1) for _ in range(2)]
    ours, theirs = (torch.empty(41, 101, dtype=torch.bool, device="cpu").T for _ in range(2))
    theirs.bernoulli_(0.7, generator=generators[1])
    return (
        _fill_in_bulk(ours, 0.7, generators[0])
        and ours.equal(theirs)
        and generators[0].get_state().equal(generators[1].get_state())
    )


def fill_mask(mask: torch.Tensor, probability: float) -> None:
    """Do `bernoulli_` on bools that have no gaps."""
    is_bulk = mask.numel() >= _LEAST_ELEMENTS and _bulk_agrees()
    if not (is_bulk and _fill_in_bulk(mask, probability, torch.default_generator)):
        mask.bernoulli_(probability)
