"""Runs the fuzzer's tensor programs on a device's tensors, against eager on that device."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from tools.fuzz.check import Verdict, check
from tools.fuzz.kinds import Case
from tools.fuzz.libraries import Array, Tensor, Torch, library_named
from tools.fuzz.observe import observe
from tools.fuzz.program import Program


class TorchOnDevice(Torch):
    """The host sees each storage through a copy, in which views overlap as they do there."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device
        self._copies: dict[tuple[int, int], Any] = {}

    def _copy_of(self, storage: Any) -> Any:
        key = storage.data_ptr(), storage.nbytes()
        if key not in self._copies:
            self._copies[key] = self.lib.UntypedStorage(storage.nbytes(), device="cpu")
        return self._copies[key]

    def tensor(self, memory: Array, dtype: str) -> Tensor:
        return super().tensor(memory, dtype).to(self._device)

    def memory(self, tensor: Tensor) -> Array:
        storage = self._copy_of(tensor.untyped_storage()).copy_(tensor.untyped_storage())
        view = self.lib.empty(0, dtype=tensor.dtype, device="cpu")
        return super().memory(
            view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        )

    def overwrite(self, tensor: Tensor, memory: Array) -> None:
        super().overwrite(tensor, memory)
        tensor.untyped_storage().copy_(self._copy_of(tensor.untyped_storage()))

    def seed(self, seed: int) -> None:
        self.lib.manual_seed(seed)

    @contextlib.contextmanager
    def as_default(self) -> Iterator[None]:
        """`set_default_device` is a function mode, under which nothing is translated."""
        with warnings.catch_warnings(action="ignore"):
            self.lib.set_default_tensor_type(self.lib.zeros(0, device=self._device).type())
        try:
            yield
        finally:
            self.lib.set_default_tensor_type("torch.FloatTensor")


def _raises_on_cpu(program: Program) -> bool:
    errors = []

    def watched(function: Any) -> Any:
        def call(*args: Any) -> Any:
            try:
                return function(*args)
            except Exception as error:
                errors.append(error)
                raise

        return call

    observe(program, library_named("torch"), watched)
    return bool(errors)


def run(job: tuple[Case, str]) -> Verdict | None:
    """Give None for a program that raises, since on a device that may be a fatal assertion."""
    case, device = job
    program = case.program()
    if _raises_on_cpu(program):
        return None
    library = TorchOnDevice(device)
    with library.as_default():
        verdict = check(program, library)
    # A lasting fault of the device must end this process, rather than fail all later programs.
    library.lib.zeros(1, device=device).item()
    return verdict._replace(problem=verdict.problem and f"{verdict.problem}\n{program}")
