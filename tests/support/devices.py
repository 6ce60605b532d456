"""Where PyTorch's and Paddle's tensors lie in this run; see `--device` and `--fibers`."""

import contextlib
import ctypes
import functools
import importlib
import operator
import os
import warnings

#: Null unless the command line has chosen one.
chosen = None

_CAPSULE_NAME = b"dlpack_exchange_api"


class Real:
    """Makes "cuda" the default device. "cpu" tries the tests themselves, on the CPU's kernels."""

    def __init__(self, name, framework):
        self.name = name
        if name == "cuda" and framework == "paddle":
            importlib.import_module("paddle").set_device("gpu")
        elif name == "cuda":
            # `set_default_device` is a function mode, under which nothing is translated.
            with warnings.catch_warnings(action="ignore"):
                importlib.import_module("torch").set_default_tensor_type("torch.cuda.FloatTensor")

    def launching(self, count):
        """Only the fibers count launches."""
        return contextlib.nullcontext()

    def on_host(self, tensor):
        return tensor.cpu()


class Fibers:
    """Passes host tensors off as CUDA's, for the stand-in driver of tests/fibers. It is no GPU."""

    name = "fibers"

    def __init__(self, path, framework):
        module = importlib.import_module(framework)
        memory = importlib.import_module(f"sot._frameworks.{framework}.memory")
        self._current = [0]
        if framework == "torch":
            # It keeps this answer, and so never takes the stand-in for its own driver.
            module.cuda.is_available()
            module._C._cuda_getDevice = functools.partial(operator.getitem, self._current, 0)
            memory.CUDA = "cpu"
        else:
            memory.place_of = lambda ordinal: module.CPUPlace()
        self.driver = ctypes.CDLL(path)
        self.driver.fibersLaunches.restype = ctypes.c_int64
        self.driver.fibersLastStream.restype = ctypes.c_void_p
        self._replace_table(module.Tensor)
        self.claim()

    def _replace_table(self, cls):
        pointer, name = ctypes.c_void_p, ctypes.c_char_p
        unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, name)
        wrap = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, name, pointer)
        original = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
            cls.__dlpack_c_exchange_api__, _CAPSULE_NAME
        )
        table = ctypes.CFUNCTYPE(pointer, pointer)(("fibersExchangeTable", self.driver))(original)
        cls.__dlpack_c_exchange_api__ = wrap(("PyCapsule_New", ctypes.pythonapi))(
            table, _CAPSULE_NAME, None
        )

    def claim(self, device=0, stream=0x5000):
        """Move all tensors to a device, and make that and a stream current."""
        self._current[0], self.stream = device, stream
        self.driver.fibersClaim(device, ctypes.c_void_p(stream))

    @contextlib.contextmanager
    def launching(self, count):
        """Assert that a block launches that many kernels, or one of a range, where it should."""
        before = self.driver.fibersLaunches()
        yield
        launched = self.driver.fibersLaunches() - before
        assert launched in count if isinstance(count, range) else launched == count, launched
        if launched:
            assert self.driver.fibersLastDevice() == self._current[0]
            assert self.driver.fibersLastStream() == self.stream

    def on_host(self, tensor):
        self.driver.fibersKeepOnHost(ctypes.c_void_p(tensor.data_ptr()))
        return tensor


def choose(device, fibers, framework):
    """Do what the options say, before sot has met the framework."""
    global chosen
    os.environ["SOT_CUDA_KERNELS"] = "1"
    chosen = Fibers(fibers, framework) if fibers else Real(device, framework)
