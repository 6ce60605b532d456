"""The counts of a run."""

import collections
import dataclasses

from tabulate import tabulate

from tools.fuzz.check import Verdict
from tools.fuzz.kinds import Case


@dataclasses.dataclass
class _Counts:
    programs: int = 0
    failed: int = 0
    native: int = 0
    differentiated: int = 0
    seconds: float = 0

    def row(self, name: str) -> list[object]:
        shares = (f"{count / self.programs:.1%}" for count in (self.native, self.differentiated))
        cost = f"{self.seconds / self.programs * 1e3:.1f}"
        return [name, self.programs, self.failed, *shares, cost]


class Tally:
    def __init__(self) -> None:
        self.total = _Counts()
        self._by_kind: dict[str, _Counts] = collections.defaultdict(_Counts)
        self._in_a_row = 0

    def add(self, case: Case, verdict: Verdict, seconds: float) -> None:
        self._in_a_row = 0 if verdict.problem else self._in_a_row + 1
        for counts in (self.total, self._by_kind[f"{case.kind}/{case.framework}"]):
            counts.programs += 1
            counts.failed += verdict.problem is not None
            counts.native += verdict.ran_native
            counts.differentiated += verdict.differentiated
            counts.seconds += seconds

    def progress(self) -> str:
        total = self.total
        return (
            f"{total.programs} programs, {total.failed} failed; the last {self._in_a_row} agreed "
            f"with eager in a row; {total.native / max(total.programs, 1):.1%} ran native code"
        )

    def __str__(self) -> str:
        if not self.total.programs:
            return self.progress()
        rows = [counts.row(name) for name, counts in sorted(self._by_kind.items())]
        headers = ["", "programs", "failed", "ran native", "with gradients", "CPU ms each"]
        table = tabulate([*rows, self.total.row("all")], headers, colalign=["left"] + ["right"] * 5)
        return f"{table}\n{self.progress()}"
