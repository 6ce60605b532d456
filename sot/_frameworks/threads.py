"""What each framework says of threads. `opcode/native/thread_rules.cpp` obeys it."""

import inspect
import os
import sys
from collections.abc import Callable
from typing import NamedTuple


class Threads(NamedTuple):
    """The limits on a framework's threads, of which the least counts, and its OpenMP runtime."""

    #: The file of its extension module. Symbols are looked up there and in what that links to.
    extension: bytes
    #: Tells the present limit. It is written in C, so that no other thread runs meanwhile.
    getter: Callable[[], int] | None = None
    #: C functions `int f(void)` that do so, if they are found.
    counters: tuple[str, ...] = ()
    #: Environment variables that do so, if they are set.
    variables: tuple[str, ...] = ()
    #: `(module, global)`: where one is not None, the process is a worker that gets one thread.
    worker_marks: tuple[tuple[str, str], ...] = ()
    #: The most elements of a call for which the framework starts no OpenMP team. With None, regions
    #: never use its runtime.
    serial_elements: int | None = None
    #: Whether the process may have inherited a team that has no threads.
    is_forked_child: bool = False


#: These follow threadpoolctl. The wheels' OpenBLAS has a prefix, and a 64-bit one a suffix.
_BLAS_COUNTERS = (
    *(
        f"{prefix}openblas_get_num_threads{suffix}"
        for prefix in ("", "scipy_")
        for suffix in ("", "64_", "_64")
    ),
    "MKL_Get_Max_Threads",
    "bli_thread_get_num_threads",
    "flexiblas_get_num_threads",
)
#: Few people know which BLAS their NumPy has, so each one's variable counts.
_BLAS_VARIABLES = (
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_LOADER_WORKERS = (
    ("torch.utils.data._utils.worker", "_worker_info"),
    ("paddle.io.dataloader.worker", "_worker_info"),
)
#: ATen's `GRAIN_SIZE`.
_GRAIN_SIZE = 32768
#: Linux's PF_FORKNOEXEC.
_FORKED_WITHOUT_EXEC = 0x40


def _file_of(extension: str) -> bytes:
    return os.fsencode(inspect.getfile(sys.modules[extension]))


def _is_forked_child() -> bool:
    """Tell of a fork even if it came before sot was imported, and assume one when in doubt."""
    try:
        with open("/proc/self/stat", "rb") as file:  # noqa: PTH123 - pathlib is slow to import.
            flags = int(file.read().rpartition(b")")[2].split()[6])
    except OSError:
        return True
    return bool(flags & _FORKED_WITHOUT_EXEC)


def describe(framework: str) -> Threads:
    """Describe the threads of a framework that has been imported."""
    module = sys.modules[framework]
    if framework == "numpy":
        return Threads(
            _file_of("numpy._core._multiarray_umath"),
            counters=_BLAS_COUNTERS,
            variables=_BLAS_VARIABLES,
            worker_marks=_LOADER_WORKERS,
        )
    if framework == "torch":
        # This follows the variables and threadpoolctl, and a DataLoader's workers set it to 1.
        return Threads(
            _file_of("torch._C"),
            module.get_num_threads,
            serial_elements=_GRAIN_SIZE,
            is_forked_child=_is_forked_child(),
        )
    # Importing Paddle sets OMP_NUM_THREADS, and `core.set_num_threads` overrides that.
    with_mkl = module.base.core.is_compiled_with_mkldnn()
    return Threads(
        _file_of("paddle.base.libpaddle"),
        counters=("omp_get_max_threads", *_BLAS_COUNTERS),
        variables=() if with_mkl else _BLAS_VARIABLES,
        worker_marks=_LOADER_WORKERS,
        serial_elements=_GRAIN_SIZE if with_mkl else None,
        is_forked_child=_is_forked_child(),
    )
