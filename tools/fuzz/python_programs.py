"""Generates Python control flow around tensor operations, and calls in a changing world."""

import re

from tools.fuzz import grammar
from tools.fuzz.choices import Choices
from tools.fuzz.libraries import Library
from tools.fuzz.program import Call, Line, Program

_SLOT = re.compile(r"\$([A-Z])")


def options_in(table: str) -> list[str]:
    return [item for line in table.strip().splitlines() for item in line.strip().split("; ")]


_RULES = {slot: options_in(table) for slot, table in (grammar.EXPRESSIONS | grammar.PARTS).items()}
_STATEMENTS = options_in(grammar.STATEMENTS)
_COMPOUND_STATEMENTS = options_in(grammar.COMPOUND_STATEMENTS)

#: For each line of the set-up, a pattern for the programs that depend on it, and its forms.
_WORLD = [
    (re.compile(rf"\b({words})\b"), options_in(table)) for words, table in grammar.WORLD.items()
]
#: The first lines make `x` and `y`, which every program uses.
_TENSOR_LINES = 4

_LOCALS = {
    "t": "t = x",
    "j": "j = 0",
    "own": "own = [y]",
    "mine": 'mine = {"a": x, "b": y}',
    "box": "box = Box(y)",
}
_BY_FRAMEWORK = {
    "numpy": """
def noise(x): return lib.random.randint(0, 4, x.shape).astype(x.dtype)
def quiet(): return lib.errstate(all="ignore")
""",
    "torch": """
def noise(x): return lib.randint_like(x, 4)
quiet = lib.no_grad
""",
    "paddle": """
def noise(x): return lib.randint(0, 4, x.shape).astype(x.dtype)
quiet = lib.no_grad
""",
}


class _Writer:
    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        #: Only those that are complete can be called, so there is no recursion.
        self.functions: list[str] = []
        self.generators: list[str] = []
        self.is_generator = False
        self.counters = 0

    def _expression(self, slot: str, depth: int) -> str:
        choices = self.choices
        if slot in "HG":
            names = self.functions if slot == "H" else self.generators
            if not names or depth < 0:
                return self._expression("T" if slot == "H" else "S", depth - 1)
            tail = "«¦¦, k¦, k=$I¦, $I, $R¦, **{'r': r}¦, *[$I], n=$I % 3¦, k, r, 5, flag=$B»"
            template = f"{choices.pick(names)}($T, $T{tail})"
        elif slot in grammar.PARTS or (depth > 0 and choices.chance(35 + 25 * depth)):
            template = choices.pick(_RULES[slot])
        else:
            template = _RULES[slot][0]
        template = choices.alternatives(template)
        return _SLOT.sub(lambda match: self._expression(match[1], depth - 1), template)

    def _jump(self, in_loop: bool) -> str:
        if in_loop and self.choices.chance(80):
            return self.choices.pick(("break", "continue"))
        return self.choices.pick(("return" if self.is_generator else "return $T", "$Z"))

    def _statement(self, depth: int, in_loop: bool) -> str:
        choices = self.choices
        if depth > 0 and choices.chance(20 + 12 * depth):
            template = choices.pick(_COMPOUND_STATEMENTS)
        elif in_loop and choices.chance(15):
            template = "if $B:⟦$J⟧"
        elif self.is_generator and choices.chance(40):
            template = "«yield $T¦yield $T¦yield from $S¦LOG.append((yield $T))»"
        else:
            template = choices.pick(_STATEMENTS)
        self.counters += 1
        template = choices.alternatives(template).replace("$F", f"turn{self.counters}")
        if "$J" in template:
            template = template.replace("$J", self._jump(in_loop))

        def fill(match: re.Match[str]) -> str:
            if match[1] in "XY":
                return self._block(choices.between(1, 2), depth - 1, in_loop or match[1] == "Y")
            return self._expression(match[1], 2 if choices.chance(50) else 1)

        return _SLOT.sub(fill, template)

    def _block(self, length: int, depth: int, in_loop: bool = False) -> str:
        return "↵".join(self._statement(depth, in_loop) for _ in range(length))

    def _function(self, header: str, body: str) -> str:
        needed = [line for name, line in _LOCALS.items() if re.search(rf"\b{name}\b", body)]
        return f"{header}⟦{'↵'.join(['global COUNT, SCALE, WEIGHT', *needed, body])}⟧"

    def helper(self) -> str:
        self.is_generator = self.choices.chance(35)
        names = self.generators if self.is_generator else self.functions
        name = f"{'produce' if self.is_generator else 'helper'}{len(names)}"
        body = self._block(self.choices.between(1, 2), 1)
        body += f"↵{'yield' if self.is_generator else 'return'} {self._expression('T', 1)}"
        names.append(name)
        self.is_generator = False
        header = f"def {name}(x, y, k=2, r=1.5, *rest, n=2, flag=False, **options):"
        return self._function(header, body)

    def main(self) -> str:
        body = self._block(self.choices.between(1, 4), 2)
        if self.functions and self.functions[-1] not in body:
            body += f"↵t = {self._expression('H', 1)}"
        if self.generators and self.generators[-1] not in body:
            body += f"↵for t in {self._expression('G', 1)}:⟦{self._block(1, 1, True)}⟧"
        kept = [name for name in ("j", "own", "mine", "box") if re.search(rf"\b{name}\b", body)]
        results = [name for name in ("x", "k", "r", *kept) if not self.choices.chance(30)]
        body += f"↵return {', '.join(['t * 2 + y', *results])}"
        return self._function("def program(x, y, n, k, r, flag):", body)


def laid_out(text: str) -> list[Line]:
    lines, depth = [], 0
    for part in re.split("([⟦⟧↵])", text):
        depth += (part == "⟦") - (part == "⟧")
        if part not in "⟦⟧↵":
            lines.append(Line("    " * depth + part))
    return lines


def _calls(choices: Choices, text: str) -> list[Call]:
    # The parameters and globals are named by every header, used or not.
    text = re.sub(r"def \w+\(x, y.*?\):⟦global [^↵]*", "", text)
    relevant = [line for line, (words, _) in enumerate(_WORLD) if words.search(text)]
    rare = [line for line in relevant if line >= _TENSOR_LINES]
    first = [options[0] for _, options in _WORLD]

    def changed(world: list[str]) -> list[str]:
        world = list(world)
        for _ in range(choices.between(1, 2)):
            line = choices.pick([0, *relevant])
            options = _WORLD[line][1]
            world[line] = choices.alternatives(choices.pick([*options[1:], *options]))
        return world

    world = first = changed(first) if choices.chance(50) else first
    worlds = [world, world]
    for _ in range(choices.weighted({1: 3, 2: 1})):
        world = changed(world)
        worlds += [world] * choices.between(1, 2)
    # Each of these differs from a recorded call in one thing, which only one guard can notice.
    for _ in range(choices.between(1, 4)):
        line, probe = choices.pick(rare or relevant), list(choices.pick((first, first, world)))
        usual, *others = _WORLD[line][1]
        probe[line] = choices.alternatives(choices.pick(others)) if probe[line] == usual else usual
        worlds.append(probe)
    arguments = "arguments = x, y, n, k, r, flag"
    setups = ["\n".join([*each, arguments]) for each in worlds]
    # These find the world as the call before has left it.
    for _ in range(choices.weighted({0: 3, 1: 1, 3: 1})):
        setups.insert(choices.between(2, len(setups)), arguments)
    return [Call(setup, seed) for seed, setup in enumerate(setups)]


def generate(choices: Choices, library: Library) -> Program:
    writer = _Writer(choices)
    helpers = [writer.helper() for _ in range(choices.weighted({0: 4, 1: 4, 2: 1}))]
    text = "".join([*helpers, writer.main()])
    prelude = grammar.PRELUDE + _BY_FRAMEWORK[library.name]
    return Program(laid_out(text), _calls(choices, text), prelude)
