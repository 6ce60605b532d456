"""Whatever state the disk cache is in, results are right and kernels are native."""

import gc
import os
import pickle
import random
import resource

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.memory import warmed
from tests.support.processes import finish, fork, run_script

NOBODY = 65534

pytestmark = pytest.mark.one_python


def compute():
    for constant in (0.3125, 0.6875):

        def f(x, constant=constant):
            return np.sin(x * constant) + 1

        x = np.linspace(0, 1, 100)
        assert_same(warmed(f, x)(x), f(x))


def start(folder, prepare=lambda: None):
    def job():
        with sot.config(cache_dir=str(folder)):
            prepare()
            compute()

    return fork(job)


def entries(folder):
    """Return the inode of each entry, which changes when it is written again."""
    return {path: path.stat().st_ino for path in folder.iterdir()}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def filled(tmp_path):
    folder = tmp_path / "cache"
    finish(start(folder))
    assert len(entries(folder)) == 2
    return folder


def test_entries_are_reused(filled):
    before = entries(filled)
    finish(start(filled))
    assert entries(filled) == before


def flip_a_bit(data, other):
    position = len(data) // 3
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, other: b"",
        lambda data, other: data[: len(data) // 2],
        lambda data, other: data + b"\0",
        lambda data, other: random.Random(1).randbytes(len(data)),
        lambda data, other: other,
        flip_a_bit,
    ],
    ids=["empty", "truncated", "extended", "noise", "swapped", "flipped"],
)
def test_damaged_entries_are_written_again(filled, damage):
    before = contents(filled)
    for (name, data), other in zip(before.items(), reversed(before.values())):
        (filled / name).write_bytes(damage(data, other))
    finish(start(filled))
    assert contents(filled) == before


def test_a_read_only_folder(tmp_path):
    def lose_the_right_to_write():
        compute()  # Nothing may be left to import, once the files belong to another user.
        for path in folder.iterdir():
            path.unlink()
        folder.chmod(0o500)
        os.chdir(folder)
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            os.seteuid(NOBODY)
        sot.config(cache_dir=".").__enter__()
        gc.collect()

    folder = tmp_path / "cache"
    finish(start(folder, lose_the_right_to_write))
    assert not entries(folder)


def test_a_full_disk(tmp_path):
    finish(start(tmp_path, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))))
    assert not entries(tmp_path)


@pytest.mark.parametrize("below", ["", "below"])
def test_a_file_in_place_of_the_folder(tmp_path, below):
    (tmp_path / "file").write_text("kept")
    finish(start(tmp_path / "file" / below))
    assert contents(tmp_path) == {"file": b"kept"}


def test_a_link_to_the_folder_is_followed(filled, tmp_path):
    before = contents(filled)
    next(filled.iterdir()).unlink()
    (tmp_path / "link").symlink_to(filled)
    finish(start(tmp_path / "link"))
    assert contents(filled) == before


def test_a_link_in_place_of_an_entry_is_replaced(filled, tmp_path):
    before, entry, target = contents(filled), next(filled.iterdir()), tmp_path / "target"
    target.write_text("kept")
    entry.unlink()
    entry.symlink_to(target)
    finish(start(filled))
    assert (contents(filled), target.read_text()) == (before, "kept")


def test_a_link_that_leads_nowhere(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "link")
    finish(start(tmp_path / "link"))


@pytest.mark.parametrize("mode", [0o770, 0o1777])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(filled, mode):
    kept, removed = filled.iterdir()
    removed.unlink()
    os.utime(kept, (0, 0))  # A hit would renew it.
    filled.chmod(mode)
    finish(start(filled))
    assert [(path, path.stat().st_mtime) for path in filled.iterdir()] == [(kept, 0)]


def test_racing_processes(filled, tmp_path):
    folder = tmp_path / "shared" / "cache"
    for child in [start(folder) for _ in range(8)]:
        finish(child)
    assert contents(folder) == contents(filled)


SCRIPT = "from tests.robustness.test_disk_cache import compute; compute()"


def test_code_for_another_processor_is_not_loaded(tmp_path):
    run_script(SCRIPT, SOT_CACHE_DIR=tmp_path, SOT_MAX_ISA="avx2")
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    run_script(SCRIPT, SOT_CACHE_DIR=tmp_path, SOT_MAX_ISA="baseline")
    renewed = sorted(path.stat().st_mtime > 0 for path in tmp_path.iterdir())
    has_avx2 = np._core._multiarray_umath.__cpu_features__.get("AVX2")
    assert renewed == [False] * (2 if has_avx2 else 0) + [True] * 2


def test_the_default_is_in_the_user_s_cache(tmp_path):
    run_script(SCRIPT, SOT_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path)
    assert entries(tmp_path / "sot" / "kernels")


def wave(x):
    return np.sin(x * 2) / x + 1


@pytest.mark.parametrize("start", ["f = pickle.loads({!r})", "sot.enable()"])
def test_the_environment_reaches_the_compiler_without_a_decorator(start, tmp_path):
    source = f"""
        import pickle, numpy as np, sot
        from tests.robustness.test_disk_cache import wave as f
        {start.format(pickle.dumps(sot.symbolic_translate(wave)))}
        for _ in range(50):
            f(np.ones(1 << 16))
        assert sot._core.limit_isa("baseline") and not sot._core.limit_isa("avx512")
    """
    run_script(source, SOT_CACHE_DIR=tmp_path, SOT_MAX_ISA="baseline")
    assert entries(tmp_path)
