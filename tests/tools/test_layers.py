"""The check of layers finds each kind of violation, in small trees that are planted with one."""

import graphlib
import subprocess
import sys

import pytest

from tools import layers


def plant(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return [*layers.check_includes(root), *layers.check_imports(root)]


def test_the_table_names_only_known_layers_and_has_no_cycle():
    ordered = set(graphlib.TopologicalSorter(layers.LAYERS).static_order())
    assert ordered == {*layers.LAYERS, *layers.LIBRARIES}


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("graph/runtime/library/simd/a.h", '"graph/runtime/b.h"'),
        ("graph/runtime/a.cpp", "<sys/mman.h>"),
        ("graph/fusion/a.cpp", '"graph/runtime/library/b.h"'),
        ("graph/ops/a.cpp", "<llvm/ADT/SmallVector.h>"),
        ("graph/cpu/a.cpp", "<llvm/IR/Module.h>"),
        ("graph/compile.cpp", '"graph/cpu/b.h"'),
        ("opcode/native/a.cpp", '"graph/compile.h"'),
        ("opcode/simulate/rules/a.cpp", "<Python.h>"),
        ("sot/csrc/a.cpp", "<pybind11/pybind11.h>"),
    ],
)
def test_includes_may_point_down(tmp_path, file, header):
    assert plant(tmp_path, {file: f"#include {header}\n", "graph/CMakeLists.txt": ""}) == []


@pytest.mark.parametrize(
    ("file", "header", "complaint"),
    [
        ("graph/runtime/library/a.cpp", '"graph/ir/b.h"', "graph/runtime may not use graph/ir"),
        ("graph/runtime/a.h", "<llvm/ADT/ArrayRef.h>", "may not use LLVM's containers"),
        ("graph/runtime/a.h", "<fmt/format.h>", "may not use fmt"),
        ("graph/ir/a.def", "<llvm/IR/Module.h>", "graph/ir may not use LLVM"),
        ("graph/cpu/a.cpp", "<graph/fusion/b.h>", "graph/cpu may not use graph/fusion"),
        ("graph/compile.h", "<Python.h>", "graph/compile may not use Python"),
        ("graph/ops/a.cpp", "<numpy/arrayobject.h>", "graph/ops may not use Python"),
        ("opcode/segment/a.cpp", '"opcode/report/b.h"', "may not use opcode/report"),
        ("opcode/simulate/rules/a.cpp", '"opcode/native/b.h"', "may not use opcode/native"),
        ("opcode/segment/a.cpp", '"../replay/b.h"', "from the root"),
        ("opcode/segment/a.cpp", '"opcode/segment/../replay/b.h"', "from the root"),
        ("opcode/segment/a.cpp", '"tests/graph/b.h"', "from the root"),
    ],
)
def test_other_includes_are_refused(tmp_path, file, header, complaint):
    (violation,) = plant(tmp_path, {file: f"#if X\n#  include {header}\n#endif\n"})
    assert violation.startswith(f"{file}:2: ")
    assert complaint in violation


@pytest.mark.parametrize("file", ["graph/a.h", "graph/ir.h", "opcode/a.cpp", "opcode/new/a.cpp"])
def test_a_file_must_be_in_a_layer(tmp_path, file):
    assert plant(tmp_path, {file: ""}) == [f"{file}: is in no layer"]


def test_headers_of_one_layer_form_no_cycle(tmp_path):
    files = {f"graph/ir/{a}.h": f'#include "graph/ir/{b}.h"' for a, b in ("ab", "bc", "ca")}
    assert plant(tmp_path, files) == [
        "graph/ir/a.h:1 -> graph/ir/b.h:1 -> graph/ir/c.h:1 -> graph/ir/a.h: a cycle"
    ]


@pytest.mark.parametrize(
    "source",
    [
        "import sot.a",
        "from sot import a",
        "from sot.a import name",
        "from ..a import name",
        "def f():\n    from sot import a",
        "if TYPE_CHECKING:\n    from sot.a import Name",
        "from sot import name",
    ],
)
def test_any_import_can_close_a_cycle(tmp_path, source):
    files = {"sot/__init__.py": "from sot import a", "sot/a.py": "from sot.b import c"}
    (violation,) = plant(tmp_path, {**files, "sot/b/c.py": source})
    assert "sot/a.py:1 -> sot/b/c.py" in violation


def test_a_package_may_import_modules_that_import_their_siblings(tmp_path):
    files = {
        "sot/__init__.py": "from sot import a",
        "sot/a.py": "import os\nfrom sot import _core, b",
        "sot/b.py": "",
        "sot/_core.pyi": "from sot.a import Name",
    }
    assert plant(tmp_path, files) == []


def test_the_command_fails_and_names_every_cycle(tmp_path):
    def run():
        command = [sys.executable, "-m", "tools.layers", tmp_path]
        return subprocess.run(command, cwd=layers.ROOT, capture_output=True, text=True, check=False)

    assert run().returncode == 2
    plant(tmp_path, {"sot/a.py": "import sot.b", "sot/c.py": "import _sot_startup.d"})
    assert run().returncode == 0
    plant(tmp_path, {"sot/b.py": "import sot.a", "_sot_startup/d.py": "import sot.c"})
    result = run()
    assert (result.returncode, result.stdout.count("a cycle")) == (1, 2)
