"""PyTorch's OpenMP team serves PyTorch's regions alone, and starts only where eager would."""

from tests.support.processes import run_script
from tests.support.workers import PRELUDE, UNLIMITED, needs_two_processors

SCRIPT = """
import warnings
import numpy as np, torch

warnings.simplefilter("ignore", DeprecationWarning)
torch.set_num_threads(2)

def polynomial(x):
    for _ in range(12):
        x = x * x * 0.25 + 0.5
    return x

def run(size, make=torch.from_numpy):
    translated = sot.symbolic_translate(polynomial)
    before = sot._core.native_runs(translated)[0]
    x = np.ones(size, np.float32)
    for _ in range(4):
        np.testing.assert_allclose(translated(make(x)), polynomial(x), rtol=1e-6)
    assert sot._core.native_runs(translated)[0] > before
    return len(workers())

def large_eager_call():
    return int(torch.ones(1_000_000).sum() != 1_000_000)

# Eager runs these on the calling thread, so a forked child can start a team.
before = thread_count()
run(30_000)
assert thread_count() == before
assert run(300_000, np.asarray) == 1
assert thread_count() == before + 1
assert in_child(large_eager_call) == 0

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return run(300_000, np.asarray) + run(300_000)

assert list(torch.utils.data.DataLoader(Samples(), num_workers=1)) == [0]

# A region that needs no eager call beforehand shows whose threads it uses.
translated = sot.symbolic_translate(polynomial)
x = torch.from_numpy(np.ones(300_000, np.float32))
for _ in range(3):
    translated(x)
assert not workers()
assert in_child(lambda: (translated(x), len(workers()))[1]) == 1

import threading

def call_from_a_new_thread():
    before = os.listdir("/proc/self/task")
    translated(x)
    print(len({*os.listdir("/proc/self/task")} - {*before}), len(workers()))

thread = threading.Thread(target=call_from_a_new_thread)
thread.start()
thread.join()
"""


@needs_two_processors
def test_each_region_gets_the_right_threads():
    variables = UNLIMITED | {"OMP_NUM_THREADS": 2}
    assert run_script(PRELUDE + SCRIPT, **variables) == "1 0\n"


FORKED_SCRIPT = """
import threading, time
import numpy as np, torch

torch.set_num_threads(2)

def serve():
    translated = sot.symbolic_translate(lambda x: (x * 2 + 1).tanh())
    x = torch.ones(300_000)
    for _ in range(10):
        # The team's idle threads fall asleep meanwhile.
        time.sleep(0.1)
        torch.testing.assert_close(translated(x), (x * 2 + 1).tanh())
    assert sot._core.native_runs(translated)[0] > 0
    # A fork ends the pool's threads, so any that are found afterwards have had work.
    in_child(lambda: 0)
    translated(x)
    return len(workers())

def serve_beside_another_team():
    started = threading.Event()
    lead = lambda: (torch.ones(1_000_000), started.set(), time.sleep(100))
    threading.Thread(target=lead, daemon=True).start()
    started.wait()
    time.sleep(0.1)
    warm(large)
    return len(workers())

print(in_child(serve))

# A child now inherits a team without threads, and must keep to the pool.
warm, large = sot.symbolic_translate(lambda x: (x * 2 + 1).tanh()), torch.ones(300_000)
for _ in range(3):
    warm(large)
print(in_child(serve_beside_another_team))
"""


@needs_two_processors
def test_a_forked_worker_shares_only_a_team_that_it_started():
    variables = UNLIMITED | {"OMP_NUM_THREADS": 2, "PYTHONWARNINGS": "ignore"}
    assert run_script(PRELUDE + FORKED_SCRIPT, **variables) == "0\n1\n"
