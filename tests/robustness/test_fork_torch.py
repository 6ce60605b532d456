"""DataLoader workers are forked from a process whose kernels have run on OpenMP's threads."""

import torch

import sot
from tests.support.compare import assert_same
from tests.support.inputs import tensor
from tests.support.memory import warmed
from tests.support.processes import PATIENCE


def normalise(x):
    return (x * 2 + 1).tanh() - x.mean()


def test_workers_replay_and_compile():
    samples = [tensor(size) for size in (1 << 19, 1 << 19, 50, 60) * 3]
    translated = warmed(normalise, samples[0])

    def load(sample):
        return translated(sample), sot.stats(translated).fallbacks

    loader = torch.utils.data.DataLoader(
        samples,
        batch_size=None,
        collate_fn=load,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=PATIENCE,
    )
    assert_same([(y.clone(), n) for y, n in loader], [(normalise(x), 0) for x in samples])
