"""Paddle's regions follow Paddle's own count of threads."""

from tests.support.processes import run_script
from tests.support.workers import PRELUDE, UNLIMITED, needs_two_processors

SCRIPT = """
import warnings

warnings.simplefilter("ignore")
import numpy as np, paddle

layer = sot.symbolic_translate(lambda x: paddle.tanh(x * 2 + 1))
x = paddle.ones([300_000])
before = thread_count()
for _ in range(4):
    layer(x)
print(thread_count() - before)

paddle.base.core.set_num_threads(2)
runs = sot._core.native_runs(layer)[0]
np.testing.assert_allclose(layer(x).numpy(), np.tanh(3), rtol=1e-6)
print(sot._core.native_runs(layer)[0] - runs, thread_count() > before, len(workers()))
"""


@needs_two_processors
def test_set_num_threads_is_obeyed():
    assert run_script(PRELUDE + SCRIPT, **UNLIMITED).split() == ["0", "1", "True", "0"]
