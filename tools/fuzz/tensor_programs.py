"""Generates graphs of tensor operations, and calls with changing shapes, layouts and values.

Each statement is tried on the first call's arguments as it is written, so most are valid there.
"""

import dataclasses
import math
import re
import warnings
from collections.abc import Callable
from typing import Any

from tools.fuzz.choices import Choices
from tools.fuzz.libraries import Library
from tools.fuzz.observe import namespace, set_up
from tools.fuzz.operations import FAMILIES, Family, Grade, templates
from tools.fuzz.program import Call, Line, Program
from tools.fuzz.rounding import Leeway

_SLOT = re.compile(r"\$(\w)")
_MULTIPLIES = re.compile(r"[*/]|multiply|square|outer|reciprocal")
#: The worst grade that each slot for a tensor takes.
_TENSOR_SLOTS = dict.fromkeys("abcw", Grade.ROUNDED) | dict.fromkeys("fgv", Grade.FIRM)
_TENSOR_SLOTS |= {"d": Grade.SHORT}
_SCALARS = "«2¦2¦0.5¦0.5¦-1¦3¦1¦0¦k¦k¦r¦r¦r¦-1.5¦«0.0¦-0.0¦True¦300¦-129¦inf¦-inf¦nan¦2**40»»"
_SUBSCRIPTS = "«:¦:¦1:¦:-1¦::2¦1::2¦0¦-1¦k¦:k¦k:¦1:3¦:1¦::-1¦None¦«-2:¦::3¦k::-2¦2:1¦k:k + 2¦5»»"
#: The shapes of `x`, `y` and `z`, as letters that stand for sizes.
_SHAPES = (
    "nm nm m", "nm nm nm", "nm nm n1", "nm mn m", "n n n", "nm 1m -", "nn nn n", "pnm nm m",
    "pnm pnm p1m", "pnm pmn n1", "nm m n1", "n n -", "pnm2 nm1 2",
)  # fmt: skip
_LAYOUTS = {"dense": 12, "transposed": 4, "stepped": 2, "padded": 2, "rotated": 1}
_LAYOUTS |= {"expanded": 1, "overlapping": 1}
#: How many times more elements than the largest argument a result may have.
_MOST_GROWTH = 12


@dataclasses.dataclass(frozen=True)
class _Argument:
    dtype: str
    layout: str
    values: str
    grad: bool


@dataclasses.dataclass(frozen=True)
class _Variant:
    """What the calls differ in."""

    sizes: dict[str, int]
    tensors: tuple[_Argument, ...]
    k: int = 1
    r: float = 0.5
    #: How `y` lies to `x`, and which values the indices take.
    alias: str = "apart"
    indices: str = "0, size"
    mode: str = ""


class _Calls:
    def __init__(self, choices: Choices, library: Library, gradients: bool) -> None:
        self.choices, self.library, self.gradients = choices, library, gradients
        # Paddle's backward kernels damage the heap, given negative indices.
        self.is_fragile = gradients and library.name == "paddle"
        self.shapes = choices.pick(_SHAPES).split()
        self.scale = choices.weighted({"small": 72, "vectors": 27, "large": 1})
        self.large_sizes = choices.pick(((70, 67), (130, 257), (5, 1031), (520, 7)))
        if "nn" in self.shapes:
            self.large_sizes = (131, 131)
        if self.is_fragile:
            # Paddle's gradient of an extreme takes time that grows with the square of the size.
            self.large_sizes = (41, 41)
        self.passes = choices.weighted({"together": 6, "each": 2, "last": 1, "partial": 1})

    def _sizes(self, may_be_empty: bool) -> dict[str, int]:
        pick = self.choices.pick
        sizes = {"n": pick((4, 3, 2, 6, 1)), "m": pick((3, 5, 4, 7, 8, 1)), "p": pick((2, 3, 1))}
        if self.scale == "vectors":
            sizes[pick("mmn")] = pick((17, 9, 16, 31, 33, 64, 67, 130))
        elif self.scale == "large":
            sizes["n"], sizes["m"] = (size - self.choices.below(3) for size in self.large_sizes)
        # Many of Paddle's kernels crash or read unset memory, given an empty argument.
        if may_be_empty and self.library.name != "paddle" and self.choices.chance(10):
            sizes[pick("nm")] = 0
        return sizes

    def _dtype(self) -> str:
        if self.gradients and not self.choices.chance(4):
            return self.choices.pick(("float32", "float64"))
        return self.choices.weighted(self.library.dtypes)

    def _layout(self) -> str:
        backwards = {"reversed": 2, "upside down": 1} if self.library.name == "numpy" else {}
        return self.choices.weighted(_LAYOUTS | backwards)

    def _values(self) -> str:
        return self.choices.weighted({"plain": 11, "positive": 3, "special": 5, "extreme": 1})

    def first(self) -> _Variant:
        choices, dtype = self.choices, self._dtype()
        tensors = tuple(
            _Argument(
                self._dtype() if position and choices.chance(15) else dtype,
                self._layout() if choices.chance(60) else "dense",
                self._values() if choices.chance(50) else "plain",
                self.gradients and not (position and choices.chance(35)),
            )
            for position in range(3)
        )
        mode = 'np.errstate(all="ignore")' if self.library.name == "numpy" else ""
        k, r = choices.pick((1, 1, 2, 0)), choices.pick((0.5, 0.5, 0.0, -0.0, 1.0))
        return _Variant(self._sizes(False), tensors, k, r, mode=mode if choices.chance(50) else "")

    def changed(self, variant: _Variant) -> _Variant:
        choices, replace = self.choices, dataclasses.replace
        changes = {"sizes": 8, "scalars": 4, "values": 3, "alias": 3, "layout": 3, "dtype": 2}
        change = choices.weighted(changes | {"indices": 2, "mode": 1, "grad": 2 * self.gradients})
        if change == "sizes":
            return replace(variant, sizes=self._sizes(True))
        if change == "scalars":
            k, r = choices.pick((2, 0, 3, -1, -2, 1, 9)), choices.pick((2.0, -1.5, 0.0, -0.0, 1.0))
            return replace(variant, k=k, r=choices.pick((r, r, r, 0.5, math.inf, math.nan)))
        if change == "alias":
            return replace(variant, alias=choices.pick(("same", "shifted", "view", "apart")))
        if change == "indices":
            ranges = ("0, size + 2", '0, size, "int32"', "-size, size", "-size - 2, 0")
            return replace(variant, indices=choices.pick(ranges[: 2 if self.is_fragile else None]))
        if change == "mode":
            raising = 'np.errstate(all="raise", under="ignore")'
            modes = ("", raising) if self.library.name == "numpy" else ("lib.no_grad()",)
            return replace(variant, mode=choices.pick(modes))
        draws: dict[str, Callable[[], Any]] = {
            "values": self._values,
            "layout": self._layout,
            "dtype": self._dtype,
            "grad": lambda: choices.chance(50),
        }
        field = draws[change]()
        chosen = choices.pick(((0, 1, 2), (0,), (1,), (2,)))
        tensors = (
            replace(tensor, **{change: field}) if position in chosen else tensor
            for position, tensor in enumerate(variant.tensors)
        )
        return replace(variant, tensors=tuple(tensors))

    def setup(self, variant: _Variant) -> str:
        lines: list[str] = []
        sizes = variant.sizes | {"1": 1, "2": 2}
        for name, letters, each in zip("xyz", self.shapes, variant.tensors, strict=True):
            shape = tuple(sizes[letter] for letter in letters.strip("-"))
            options = f"{shape}, {each.dtype!r}, {each.layout!r}, {each.values!r}"
            if name == "y" and variant.alias == "shifted" and letters == self.shapes[0]:
                lines[0] = f"x, y = pair({options})"
            elif name == "y" and variant.alias in ("same", "view") and letters == self.shapes[0]:
                lines.append("y = x" if variant.alias == "same" else "y = x[:]")
            else:
                lines.append(f"{name} = tensor({options}{', grad=True' * each.grad})")
        indices = variant.indices.replace("size", str(min(sizes["n"], sizes["m"])))
        indices = f"indices({sizes.get('i', 3)}, {indices})"
        lines.append(f"arguments = x, y, z, {indices}, {variant.k}, {variant.r}")
        if variant.mode:
            lines.append(f"mode = {variant.mode}")
        if self.gradients:
            lines.append(f"passes = {self.passes!r}")
        return "\n".join(lines)

    def sequence(self, first: _Variant) -> list[Call]:
        """A variant is recorded by one call and runs natively in the next."""
        variants, variant = [first, first], first
        for _ in range(self.choices.weighted({0: 3, 1: 12, 2: 3, 3: 1})):
            variant = self.changed(variant)
            if self.choices.chance(30):
                variant = self.changed(variant)
            variants += [variant, variant]
        # What has become a symbol by now serves these with no new recording, if its guards let it.
        variants += [self.changed(variant) for _ in range(self.choices.between(0, 3))]
        if self.choices.chance(50):
            # The same but for a sign, which `==` does not show for a zero.
            variants.append(dataclasses.replace(first, r=-first.r))
        seed = self.choices.below(1000)
        return [Call(self.setup(each), seed + number) for number, each in enumerate(variants)]


class _Body:
    def __init__(self, choices: Choices, library: Library, gradients: bool, call: Call) -> None:
        self.choices, self.library, self.gradients = choices, library, gradients
        self.scope = namespace(library)
        set_up(self.scope, library, call)
        self.scope.update(zip("xyzikr", self.scope["arguments"], strict=True))
        largest = max(math.prod(self.scope[name].shape) for name in "xyz")
        self.most_elements = _MOST_GROWTH * max(largest, 8)
        self.lines: list[Line] = []
        #: The memory that each variable may view, oldest first. The arguments may all share theirs.
        self.memories = dict.fromkeys("zyx", "x")
        self.grades = {"x": Grade.SHORT}
        self.unused: list[str] = []

    def _grade(self, name: str) -> Grade:
        return self.grades[self.memories[name]]

    def _tensor(self, slot: str, is_first: bool) -> str:
        worst, is_written = _TENSOR_SLOTS[slot], slot in "wv"
        names = [name for name in reversed(self.memories) if self._grade(name) <= worst]
        unused = [name for name in names if name in self.unused]
        if not names:
            raise LookupError
        if is_written and self.choices.chance(50):
            return self.choices.pick(names[::-1][:3])
        # Only calls that lead to one result share an autograd node.
        if self.gradients and is_first and names[0] != "z" and not self.choices.chance(8):
            if self.unused and self.unused[-1] != names[0]:
                raise LookupError
            return names[0]
        return self.choices.pick(unused if unused and not self.choices.chance(35) else names)

    def _filler(self, slot: str, rank: int) -> str:
        choices = self.choices
        if slot == "x":
            return str(choices.between(0, max(2 * rank - 1, 0)) - rank)
        if slot == "X":
            axes = tuple(axis for axis in range(rank) if choices.chance(60))
            return str(axes or None)
        if slot == "K":
            items = [
                choices.alternatives(_SUBSCRIPTS) for _ in range(choices.between(1, rank or 1))
            ]
            return ", ".join(["..."] * choices.chance(20) + items)
        if slot == "t":
            dtype = choices.weighted(self.library.dtypes)
            return f"lib.{dtype}"
        return choices.alternatives(_SCALARS if slot == "s" else "«1¦0¦2¦-1¦k¦k¦-2»")

    def _fill(self, template: str) -> tuple[str, dict[str, str]]:
        """Return the template with only tensor slots left, and the variable for each."""
        template = template.replace("$k", "($f[..., :1] * 0.1 + lib.zeros_like($f))")
        template = template.replace("$p", "(i % 9 + 1.0)")
        template = template.replace("$e", "lib.where(-$f == $f, $f - $f, $f)")
        template = template.replace("$m", "($f «>¦<=¦!=» «0¦1¦$g»)")
        template = self.choices.alternatives(template.replace("$i", "i % $a.shape[0]"))
        slots = [slot for slot in dict.fromkeys(_SLOT.findall(template)) if slot in _TENSOR_SLOTS]
        tensors = {slot: self._tensor(slot, slot == slots[0]) for slot in slots}
        rank = next((self.scope[name].ndim for name in tensors.values()), 0)
        # Both sides of an assignment mostly need the same subscript.
        subscript = self._filler("K", rank) if "$K" in template else ""

        def fill(match: re.Match[str]) -> str:
            if match[1] in tensors:
                return match[0]
            return subscript if match[1] == "K" else self._filler(match[1], rank)

        return _SLOT.sub(fill, template), tensors

    def _try(self, statement: str, name: str | None) -> bool:
        try:
            exec(statement, self.scope)
        except Exception:
            return False
        if name is None:
            return True
        result = self.scope[name]
        if not isinstance(result, self.library.tensor_types) or result.ndim > 5:
            return False
        if self.gradients and not self.library.needs_gradient(result) and self.choices.chance(85):
            return False
        count = math.prod(result.shape)
        if count == 1 and self.choices.chance(50):
            return False
        return count <= self.most_elements and (
            count > 0 or self.choices.chance(10 * (not self.gradients))
        )

    def _rounds_complex(self, family: Family, template: str, names: list[str]) -> bool:
        """NumPy has several loops for a complex size, root, product or quotient, by the strides."""
        if self.library.name != "numpy" or family.leeway == Leeway.SUM:
            return False
        if not any("complex" in self.library.dtype(self.scope[name]) for name in names):
            return False
        grades = [self._grade(name) for name in names if name in self.memories]
        is_long = max([family.grade, *grades]) > Grade.SHORT
        return bool(re.search("abs|sqrt", template) or (is_long and _MULTIPLIES.search(template)))

    def _add(self, family: Family, template: str) -> bool:
        template, tensors = self._fill(template)
        targets = [tensors[slot] for slot in "wv" if slot in tensors]
        name = None if targets else f"t{len(self.lines)}"
        prefix = f"{name} = " if name else ""
        statement = prefix + _SLOT.sub(lambda match: tensors[match[1]], template)
        if not self._try(statement, name):
            return False
        names = [*tensors.values(), *filter(None, [name])]
        if (targets or not family.views) and self._rounds_complex(family, template, names):
            if targets:
                return False
            family = family._replace(
                leeway=max(family.leeway, Leeway.RELATIVE), grade=Grade.ROUNDED
            )

        def operand(match: re.Match[str]) -> str:
            return f"blur.operand({tensors[match[1]]}{', True' * (match[1] in 'wv')})"

        blurred = None
        if family.leeway or not family.views:
            blurred = f"    {prefix}blur.result({family.leeway}, {_SLOT.sub(operand, template)})"
        self.lines.append(Line(f"    {statement}", blurred))
        self._note(family, name, targets, list(tensors.values()))
        return True

    def _note(self, family: Family, name: str | None, targets: list[str], used: list[str]) -> None:
        grade = max(family.grade, *map(self._grade, used), Grade.SHORT)
        if family.leeway == Leeway.SUM and grade != Grade.SHORT:
            grade = Grade.ROUNDED
        self.unused = [each for each in self.unused if each not in used or each in targets]
        for target in targets:
            self.grades[self.memories[target]] = grade
        if name:
            self.memories[name] = self.memories[used[0]] if family.views else name
            self.grades.setdefault(self.memories[name], grade)
            self.unused.append(name)

    def add_statement(self) -> None:
        for _ in range(8):
            differentiable = self.gradients and not self.choices.chance(4)
            family = self.choices.weighted({family: family.weight for family in FAMILIES})
            options = templates(family, self.library.name, differentiable)
            template = self.choices.pick(options) if options else None
            try:
                if template and any(self._add(family, template) for _ in range(2)):
                    return
            except LookupError:
                continue

    def results(self) -> list[str]:
        names = self.unused[-1 if self.gradients and not self.choices.chance(40) else -3 :]
        if not names or self.choices.chance(10 if self.gradients else 30):
            names.append(self.choices.pick(list(self.memories)))
        return names


def _write_lines(calls: _Calls, first: _Variant) -> list[Line]:
    choices, library, gradients = calls.choices, calls.library, calls.gradients
    body = _Body(choices, library, gradients, Call(calls.setup(first), 0))
    length = choices.between(1, 16 if choices.chance(6) else 5)
    # A run of calls that record gradients is fused only if it is long enough to pay for a node.
    length += gradients * (10 if library.name == "paddle" else 2)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(length):
            body.add_statement()
    if calls.is_fragile and any("F.cross_entropy" in line.text for line in body.lines):
        # Eager's second `backward` through it gives another gradient than its first.
        calls.passes = "together"
    results = [Line(f"        {name},") for name in body.results()]
    lines = [Line("def program(x, y, z, i, k, r):"), *body.lines, Line("    return (")]
    return [*lines, *results, Line("    )")]


def generate(choices: Choices, library: Library, gradients: bool = False) -> Program:
    calls = _Calls(choices, library, gradients)
    first = calls.first()
    return Program(_write_lines(calls, first), calls.sequence(first))


def generate_at_sizes(
    choices: Choices, library: Library, gradients: bool, sizes: list[dict[str, int]]
) -> Program:
    """Write a program for the first of the sizes, with calls that differ in nothing else."""
    calls = _Calls(choices, library, gradients)
    first = calls.first()
    variants = [dataclasses.replace(first, sizes=each) for each in sizes]
    lines = _write_lines(calls, variants[0])
    return Program(lines, [Call(calls.setup(variant), 0) for variant in variants])
