"""Generates short nests of loops over numbers and NumPy arrays, and a few calls of them."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from tools.fuzz import loop_grammar as grammar
from tools.fuzz import loop_world as world
from tools.fuzz.choices import Choices
from tools.fuzz.libraries import Library
from tools.fuzz.program import Call, Line, Program
from tools.fuzz.python_programs import laid_out, options_in
from tools.fuzz.rounding import Leeway

_SLOT = re.compile(r"\$([A-Z])")
_NAME = re.compile(r'(?<![\w."])[A-Za-z]\w*')
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|⟪[^⟪⟫]*⟫")
_STATEMENT = ";"
#: Stands for the function's results, which are known only when it is complete.
_RESULTS = "§"
#: For each depth of a nest, the sides that give it some 20 to 60 iterations.
_SIDES = {1: (20, 32), 2: (5, 7), 3: (3, 4)}
_THEMES = {name: 1 if name == "opaque" else 3 for name in grammar.THEMES if name != "core"}
_THEMES |= {"slices": 7, "NumPy scalars": 6, "ints": 4, "floats": 4}


class _Options(NamedTuple):
    safe: list[str]
    risky: list[str]

    def pick(self, choices: Choices, risk: int) -> str:
        is_risky = self.risky and choices.chance(risk)
        return choices.alternatives(choices.pick(self.risky if is_risky else self.safe))


@functools.cache
def _options(table: str) -> _Options:
    options = options_in(table)
    risky = [option[1:] for option in options if option[0] == "!"]
    return _Options([option for option in options if option[0] != "!"], risky)


def _enclosed(expression: str) -> str:
    """Add parentheses, unless it binds as tightly as a name."""
    outer = expression
    while (shorter := _BRACKETS.sub("", outer)) != outer:
        outer = shorter
    return f"({expression})" if re.search(r"[ *]|^[-+~]", outer) else expression


def _variables(text: str) -> list[str]:
    names = set(_NAME.findall(text))
    if names & {"unknown", "meddle"}:
        names.add("stream")
    return [name for name in ("n", *world.VARIABLES) if name in names]


def _declaration(keyword: str, names: Iterable[str]) -> str:
    return f"{keyword} {listed}↵" if (listed := ", ".join(names)) else ""


class _Writer:
    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self.themes = [choices.weighted(_THEMES) for _ in range(choices.between(0, 3))]
        #: The chance of a risky alternative, in percent.
        self.risk = choices.weighted({0: 5, 4: 3, 15: 1})
        #: For each loop around the statement, its values that lie in range(n).
        self.positions: list[list[str]] = []
        #: For a slot, calls of the helpers that are complete; so there is no recursion.
        self.calls: dict[str, list[str]] = {}

    def _template(self, slot: str) -> str | None:
        tables = [grammar.THEMES[name] for name in ("core", *self.themes, *self.themes)]
        if not (fitting := [table[slot] for table in tables if slot in table]):
            return None
        return _options(self.choices.pick(fitting)).pick(self.choices, self.risk)

    def _position(self) -> str:
        choices, loops = self.choices, [each for each in self.positions if each]
        if not loops:
            return choices.pick(("1", "0", "2", "(n - 1)"))
        return choices.pick(choices.pick(loops) if choices.chance(45) else loops[-1])

    def _expression(self, slot: str, depth: int) -> str:
        choices, template = self.choices, None
        if slot in "PO":
            return self._position()
        if slot not in grammar.LEAVES or (depth >= 0 and choices.chance(25 + 25 * depth)):
            if slot in self.calls and choices.chance(20):
                template = choices.alternatives(choices.pick(self.calls[slot]))
            else:
                template = self._template(slot)
        template = template or _options(grammar.LEAVES[slot]).pick(choices, 0)
        return self._filled(template if slot in "KZ" else _enclosed(template), depth - 1)

    def _filled(self, template: str, depth: int) -> str:
        """Fill the slots of expressions, and leave those of blocks."""
        shared: dict[str, str] = {}

        def fill(match: re.Match[str]) -> str:
            slot = match[1]
            if slot in "XY":
                return match[0]
            if slot in "ZO":
                return shared.get(slot) or shared.setdefault(slot, self._expression(slot, depth))
            return self._expression(slot, depth)

        return _SLOT.sub(fill, template)

    def _jump(self) -> str:
        jumps = {"if $B:⟦continue⟧": 3, "if $D:⟦«¦$X↵»break⟧": 3, f"if $D:⟦return {_RESULTS}⟧": 1}
        return self.choices.alternatives(self.choices.weighted(jumps))

    def _statement(self, nests: bool = True) -> str:
        choices = self.choices
        if nests and choices.chance(18):
            template = _options(grammar.BRANCHES).pick(choices, 0)
        elif nests and self.positions and choices.chance(14):
            template = self._jump()
        else:
            template = self._template(_STATEMENT) or ""
            template = template if nests else template.replace("$X", "h += 1")
        text = self._filled(template, choices.between(1, 2))
        return re.sub(r"\$X", lambda _: self._statement(nests=choices.chance(15)), text)

    def _statements(self, low: int, high: int) -> list[str]:
        return [self._statement() for _ in range(self.choices.between(low, high))]

    def _loop(self, table: str, depth: int, required: list[str]) -> str:
        """Write a nest of this depth, with the required templates in its innermost body."""
        choices = self.choices
        template = _options(table).pick(choices, 0).replace("$L", "ijp"[len(self.positions)])
        template, _, values = template.partition(" ⇒ ")
        header, _, rest = template.partition("⟦")
        header = self._filled(header, 0)
        self.positions.append(values.split(", ") if values else [])
        if depth > 1:
            inner = grammar.INNER_LOOPS if values and choices.chance(45) else grammar.LOOPS
            body = [self._loop(inner, depth - 1, required)]
            others = self._statements(0, 1)
        else:
            body = self._statements(1, 2 if required else 3)
            others = [self._filled(choices.alternatives(each), 1) for each in required]
        for statement in others:
            body.insert(choices.between(0, len(body)), statement)
        rest = self._filled(rest, 0).replace("$Y", "↵".join(body))
        self.positions.pop()
        ending = f"else:⟦{self._statement(nests=False)}⟧" if choices.chance(10) else ""
        return f"{header}⟦{rest}{ending}"

    def helper(self, name: str, is_nested: bool) -> tuple[str, str]:
        """Return a definition, and a statement that calls it."""
        choices = self.choices
        loops = choices.chance(45)
        body = self._statements(0 if loops else 1, 1)
        if loops:
            body.append(self._loop(grammar.HELPER_LOOPS, 1, []))
        returned, use = choices.pick(
            [("$I", "k ="), ("$R", "r +="), ("$F", "x[$K] ="), ("$I, $R", "h, s ="), ("None", "")]
        )
        text = re.sub(
            _RESULTS, lambda _: self._filled(returned, 1), "↵".join([*body, f"return {_RESULTS}"])
        )
        names = [each for each in _variables(text) if each not in ("k", "r", "flag")]
        shared = [each for each in names if each not in world.ALWAYS_GLOBAL]
        declared = _declaration("global", (each for each in names if each in ("COUNT", "SCALE")))
        if is_nested:
            captured = [*shared, "cell"] if "cell" in text else shared
            bound = (each for each in captured if each not in world.NEVER_BOUND)
            declared, shared = declared + _declaration("nonlocal", bound), []
        elif "cell" in text:
            declared += "cell = 2↵"
        parameters = "".join(f"{each}, " for each in shared)
        arguments = re.sub(r"\b([xy]),", r"«\1¦\1¦\1¦$W»,", parameters)
        call = f"{name}({arguments}««$P¦$I»«¦, $R¦, r=$R»¦k=$P»«¦¦, flag=$B»)"
        if returned in ("$I", "$R", "$F"):
            self.calls.setdefault(returned[1], []).append(call)
        header = f"def {name}({parameters}k, r=1.5, *, flag=False):"
        return f"{header}⟦{declared}{text}⟧", f"{use} {call}".lstrip()

    def body(self, depth: int, required: list[str]) -> str:
        choices = self.choices
        if choices.chance(60):
            required = [*required, choices.pick(options_in(grammar.TRACES))]
        if choices.chance(25):
            required = [*required, f"left -= 1↵{choices.pick(options_in(grammar.FAULTS))}"]
            if choices.chance(25):
                required[-1] = f"try:⟦{required[-1]}⟧except FAULTS as error:⟦log.append(error)⟧"
        parts = [self._loop(grammar.LOOPS, depth, required)]
        if choices.chance(12):
            parts.append(self._loop(grammar.LOOPS, 1, []))
        if choices.chance(20):
            parts.insert(choices.between(0, len(parts)), self._statement())
        text = "↵".join(parts)
        # The handler shows the variables as a fault has left them.
        if choices.chance(30 if "left" in text else 5):
            text = f"try:⟦{text}⟧except Exception as error:⟦log.append(error)⟧"
        return f"{text}↵return {_RESULTS}"


def _function(writer: _Writer, body: str) -> tuple[str, list[str]]:
    """Return the definition of `program`, and its parameters."""
    choices = writer.choices
    names = _variables(body)
    is_global = [
        name
        for name in names
        if name in world.ALWAYS_GLOBAL or (name in world.NEVER_BOUND and choices.chance(12))
    ]
    is_local = [name for name in names if name in world.MAY_BE_LOCAL and choices.chance(50)]
    parameters = [name for name in names if name not in (*is_global, *is_local)]
    start = _declaration("global", (name for name in names if name in ("COUNT", "SCALE")))
    has_cell = "cell" in _NAME.findall(body)
    start += "nonlocal cell↵" * has_cell
    for name in is_local:
        start += f"{name} = {_options(world.VARIABLES[name]).pick(choices, writer.risk)}↵"
    results = ", ".join(name for name in names if name not in (*world.NEVER_BOUND, *is_global))
    results = "dict(locals())" if choices.chance(25) else results or "None"
    text = f"def program({', '.join(parameters)}):⟦{start}{body.replace(_RESULTS, results)}⟧"
    if has_cell:
        text = f"def enclose():⟦cell = 0↵{text}return program⟧program = enclose()"
    return text, parameters


def _lines(text: str) -> list[Line]:
    lines: list[Line] = []
    for line in laid_out(text.replace("⤶", "↵⤶")):
        plain = re.sub(
            r"⟪\w+ |[⟫⟩⟨]", lambda mark: {"⟨": "(", "⟩": ")"}.get(mark[0], ""), line.text
        )
        blurred = re.sub(r"⟪(\w+) ", lambda m: f"blur.result({Leeway[m[1]]:d}, ", line.text)
        blurred = re.sub("[⟫⟩]", ")", blurred.replace("⟨", "blur.operand("))
        if "⤶" in plain:
            lines[-1] = Line(f"{lines[-1].text}\n{plain.replace('⤶', '')}")
        else:
            lines.append(Line(plain, blurred if "⟪" in line.text else None))
    return lines


def _calls(writer: _Writer, text: str, parameters: list[str], depth: int) -> list[Call]:
    """Each set-up makes everything anew, so that no call depends on another."""
    choices = writer.choices
    used = [
        name for name in _variables(text) if name in parameters or name not in world.MAY_BE_LOCAL
    ]

    def form(name: str) -> str:
        if name == "n":
            return str(choices.between(*_SIDES[depth]))
        if name == "late":
            return str(choices.between(6, 18) if choices.chance(85) else 99)
        if name == "mode":
            return _options(world.MODES).pick(choices, 0) if choices.chance(8) else "mode"
        return _options(world.VARIABLES[name]).pick(choices, 2 * writer.risk)

    def setup(forms: dict[str, str]) -> str:
        needed, lines = {"n", "mode", *used}, []
        for name in reversed(("n", "late", "mode", *world.VARIABLES)):
            if name in needed:
                value = forms.get(name) or forms.setdefault(name, form(name))
                needed.update(_NAME.findall(value))
                lines += [f"{name} = {value}"] * (value != name)
        seen = [name for name in used if name not in parameters]
        seen += ["rng.bit_generator.state"] * ("rng" in used)
        seen += ["stream.getvalue()"] * ("stream" in used)
        lines = [*reversed(lines), f"arguments = [{', '.join(parameters)}]"]
        if "enclose" in text:
            lines.append("for each in cells(program): each.cell_contents = 3")
            seen.append("[each.cell_contents for each in cells(program)]")
        return "\n".join([*lines, f"outside = lambda: [{', '.join(seen)}]"])

    forms: dict[str, str] = {}
    setups = [setup(forms)] * choices.weighted({2: 3, 1: 1})
    if choices.chance(40):
        # The code that the first calls have left must notice this.
        for _ in range(choices.between(1, 2)):
            forms.pop(choices.pick(list(forms)))
        setups.append(setup(forms))
    return [Call(each, seed + choices.below(1000)) for seed, each in enumerate(setups)]


def generate(choices: Choices, library: Library) -> Program:
    """The arrays are NumPy's, whatever the library."""
    writer = _Writer(choices)
    depth = choices.weighted({1: 4, 2: 5, 3: 1})
    are_nested = choices.chance(30)
    count = choices.weighted({0: 14, 1: 5, 2: 1})
    helpers = [writer.helper(f"helper{number}", are_nested) for number in range(count)]
    definitions = "".join(definition for definition, _ in helpers)
    body = writer.body(depth, [call for _, call in helpers[-1:]])
    main, parameters = _function(writer, definitions + body if are_nested else body)
    text = main if are_nested else definitions + main
    calls = _calls(writer, text, parameters, depth)
    period = choices.weighted({0: 14, 1: 1, 3: 2, 7: 2, None: 1})
    return Program(_lines(text), calls, world.PRELUDE, exit_period=period)
