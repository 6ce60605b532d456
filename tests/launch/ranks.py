"""One launch checks a whole distributed run, since starting its processes takes seconds."""

import json
import textwrap
from pathlib import Path

import numpy as np

#: Follows a script that defines `rank`, `train()` and `barrier()`.
ENDING = """
import json, os, sys, time
import sot

losses = train()
hits = sum(sot.stats(g).cache_hits for g in sot._switch._translated)
with sot.config(disable=True):
    expected = train()
print("RESULT", json.dumps([os.getpid(), sys.argv[1:], hits, losses, expected]))
barrier()
if rank == 1:
    sys.exit(3)
time.sleep(250)
"""


def check_two_ranks(folder, script, hot, *options):
    """Both ranks train as they do untranslated; then one fails, and the other is stopped."""
    folder.write("train.py", textwrap.dedent(script) + ENDING)
    files = ("--log-file", "run.log", "--report", "run.html")
    status, output, errors = folder.sot("run", "--nproc=2", *files, *options, "train.py", "--log")
    assert status != 0
    runs = []
    for rank in (0, 1):
        log = folder.read(f"run.rank{rank}.log")
        assert "RESULT" in log, output + errors
        pid, arguments, hits, losses, expected = json.loads(log.split("RESULT")[1].split("\n")[0])
        assert arguments == ["--log"]
        assert hits > 10
        np.testing.assert_allclose(losses, expected, rtol=1e-4)
        state = Path(f"/proc/{pid}/stat")
        assert not state.exists() or state.read_text().rpartition(")")[2].split()[0] == "Z"
        runs.append(losses)
    assert runs[0] != runs[1]
    assert hot in folder.read("run.rank1.html")
