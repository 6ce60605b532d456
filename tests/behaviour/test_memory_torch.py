"""Large results take memory that is used again, and are ordinary tensors all the same."""

import copy
import pickle

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import sot
from tests.support.memory import assert_reuses_pages, peak_growth, warmed

COUNT = 1 << 19


def three(x):
    return x * 2 + 1, x * 3 + 1, x * 4 + 1


def traits(x):
    storage = x.untyped_storage()
    return (
        (x._version, x._base, x.is_inference(), x.stride(), x.storage_offset()),
        (storage.nbytes(), storage.resizable(), storage.is_shared(), x.data_ptr() % 64),
    )


def test_results_do_not_fault():
    assert_reuses_pages(three, torch.ones(COUNT))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_a_result_looks_like_eagers(mode):
    x = torch.ones(1001, 500).T
    with mode():
        assert traits(warmed(three, x)(x)[0]) == traits(three(x)[0])


def test_a_result_of_inference_mode_is_an_inference_tensor():
    with torch.inference_mode():
        x = torch.ones(COUNT)
        assert warmed(three, x)(x)[0].is_inference()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.resize_(3 * COUNT)[:COUNT],
        lambda x: x.untyped_storage().resize_(0).nbytes() + torch.zeros(()),
        lambda x: x.share_memory_(),
        lambda x: torch._lazy_clone(x).add_(1) + x,
        lambda x: pickle.loads(pickle.dumps(x)),
        copy.deepcopy,
    ],
)
def test_its_storage_can_be_changed_and_copied(change):
    x = torch.arange(COUNT, dtype=torch.float32)
    assert torch.equal(change(warmed(three, x)(x)[0]), change(three(x)[0]))


def test_a_storage_that_cannot_grow_raises_eagers_error():
    x, messages = torch.ones(COUNT), []
    for result in (warmed(three, x)(x)[0], three(x)[0]):
        with pytest.raises(RuntimeError, match="can't allocate memory") as raised:
            result.untyped_storage().resize_(1 << 60)
        messages.append(str(raised.value))
        assert result[-1] == 3
    assert messages[0] == messages[1]


def test_memory_lives_exactly_as_long_as_its_users():
    translated = warmed(three, torch.ones(COUNT))
    arrays = [translated(torch.full((COUNT,), float(n)))[0][::2].numpy() for n in range(3)]
    assert [(array.min(), array.max()) for array in arrays] == [(1, 1), (3, 3), (5, 5)]
    result = translated(torch.ones(COUNT))[0]
    storage = StorageWeakRef(result.untyped_storage())
    assert not storage.expired()
    del result
    assert storage.expired()


def test_recording_many_temporaries_does_not_pile_up_their_holes():
    weights = [torch.ones(1024, 1024, dtype=torch.int8) for _ in range(100)]

    def dequantising(x):
        for weight in weights:
            x = x @ weight.float() / 1024
        return x

    x = torch.ones(1, 1024)
    dequantising(x)
    warmed(three, x)
    assert peak_growth(sot.symbolic_translate(dequantising), x) < 100 << 20
