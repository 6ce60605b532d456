"""The elementwise chain with a reduction, run in a process that can find no compiler."""

import json
import os
import subprocess
import sys

_SCRIPT = """
import json, numpy, sot, {name} as library

def chain(x, y):
    return (library.tanh(x * 2 + y) * library.exp(-y)).sum(-1)

translated = sot.symbolic_translate(chain)
for seed in range(3):
    x, y = map(library.{make}, numpy.random.default_rng(seed).random((2, 300, 1000), "float32"))
    got, want = numpy.array(translated(x, y)), numpy.array(chain(x, y))
    numpy.testing.assert_allclose(got, want, rtol=1e-5)
print(json.dumps(sot.stats(translated)._asdict()))
"""


def assert_chain_is_native(name, make):
    environment = {**os.environ, "PATH": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", _SCRIPT.format(name=name, make=make)]
    stats = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
    assert (stats["graphs"], stats["graph_breaks"], stats["cache_hits"]) == (1, 0, 2), stats
    assert stats["ops"] == stats["native_ops"] == 7, stats
    assert 1 <= stats["kernels"] <= 2, stats
