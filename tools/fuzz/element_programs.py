"""Generates loops over single elements of PyTorch's and Paddle's tensors.

A form has `«one¦other»` for alternatives, `⟦…⟧` for a block and `↵` for a new line. `$E` is a
tensor without axes, `$N` one of integers, `$V` either or a Python number, `$P` a position, `$B` a
condition and `$X` a statement.
"""

import re

from tools.fuzz.choices import Choices
from tools.fuzz.libraries import Library
from tools.fuzz.program import Call, Program
from tools.fuzz.python_programs import laid_out, options_in

_PRELUDE = """
import math, types

def helper(value, other=2):
    value += other
    return value
"""
_LEAVES = {
    "E": "x[$P]; y[$P]; a[$P, $P]; a[$P][$P]; row[$P]; s; t; v; x[idx[$P]]; box.level; pair[1]",
    "N": "u[$P]; idx[$P]; grid[$P, $P]; m",
    "V": "$E; $E; $N; «0¦1¦2¦-3¦0.1¦-0.0¦2.5¦r¦k¦i»",
    "P": "i; i; j; «0¦-1¦i - 1¦-1 - i¦(i + j) % n»",
    "B": "mask[$P]; i % 3 == 0",
}
_EXPRESSIONS = {
    "E": """
        ($E «+¦-¦*¦/» $V); ($V «+¦-¦*¦/» $E); ($E «+¦-¦*» $E); (-$E); abs($E); «min¦max»($E, $E)
        ($N «/¦*» 0.5); ($E if $B else $E); «helper($E * 1, $V)¦($E ** 2)¦lib.abs($E)»
    """,
    "N": """
        ($N «+¦-¦*» «$N¦k¦i¦3»); («k¦7» «+¦-¦*» $N); ($N «//¦%» «3¦-2¦(abs($N) + 1)»); (-$N)
        ($N «&¦|¦^» $N); (~$N); «min¦max»($N, $N)
    """,
    "V": """
        $E; $N; «$E¦$N».item(); «float¦int»(«$E¦$N»); math.«fabs¦floor¦atan»($E); max($E, 0.25)
        «len(x)¦a.shape[1]¦a.ndim¦a.dim()¦len(row)»; items[idx[$P]]
    """,
    "P": "idx[$P]; int(idx[$P]); idx[$P].item()",
    "B": """
        $E «<¦<=¦>¦>=¦==¦!=» $V; $V «<¦>=¦==» $E; $N «<¦>¦==¦!=» «$N¦1¦0.5»; «$E¦$N¦not $E»
        (($E > 0) «&¦|» mask[$P]); $B «and¦or» $B
    """,
}
_STATEMENTS = """
    «x¦y¦row»[$P] = $V; a[$P, $P] = $V; «x[$P]¦a[$P, $P]¦a[$P][$P]» «+¦-¦*»= $V; u[$P] = «$N¦k¦$V»
    grid[idx[$P], $P] += «1¦$N»; mask[$P] = $E > 0; x[i], x[j] = x[j], x[i]; row = a[$P]
    «s¦t¦v» = $E; «s¦t» «+¦-¦*¦/»= $V; «t = s¦s = t¦s, t = t, s»; s = s + $E; m = $N; m += $N
    total += $V; r = float($E); helper(«s¦t¦x[$P]»); log.append(«$E¦s¦t¦(i, s)¦$E.item()»)
    pair = i, «s¦$E»; box.level «=¦+=» $E; table[i % 2] = «s¦$E»; table[0] += 1; LEVEL «=¦+=» $E
    if log and type(log[-1]) is type(x):⟦log[-1] += 1⟧; if $B:⟦$X⟧; if $B:⟦$X⟧else:⟦$X⟧
    if $B:⟦«continue¦continue¦break»⟧; if i == late:⟦«x[n] = 1¦m = m // 0¦u[0] = 1e30¦repr(s)»⟧
"""
_LOOPS = """
    for i in range(n):; for i in range(«len(x)¦x.shape[0]» - 1, -1, -1):; for i, v in enumerate(x):
    for i, (v, m) in enumerate(zip(y, u)):; for i, row in enumerate(a):
"""
_INNER_LOOPS = """
    for j in range(«3¦i¦idx[i]»):; for j, v in enumerate(«row¦a[i]»):; for m, j in zip(u, (0, 2)):
"""
_LAYOUT = '«"dense"¦"dense"¦"stepped"¦"transposed"»'
_FLOAT = '«floats¦floats¦floats¦"float32"¦"float64"»'
_WORLD = f"""
n, late = «6¦9», «4¦99¦99¦99»
floats, ints = "float«32¦64»", "«int64¦int64¦int32¦int32¦int16¦uint8»"
a, grid = tensor((n, n), {_FLOAT}, {_LAYOUT}), tensor((n, n), ints, {_LAYOUT})
x = tensor((n,), floats, {_LAYOUT}«¦¦¦, values="special"¦, values="extreme"»)
y = «tensor((n,), {_FLOAT})¦tensor((n,), floats)¦x¦a[1]»
u = tensor((n,), ints«¦¦¦, values="special"»)
idx, mask = indices(n, «0¦0¦-n», n«¦, "int32"»), tensor((n,), "bool")
k, r = «1¦3¦-7¦100¦2**24 + 1¦2**53 + 1», «0.5¦-1.25¦1e-9¦1e30»
s, m, LEVEL = «x[0]¦x[0] * 1¦0.0¦y[1] + 0», u[0] * 1, x[1] * 1
box, table, items = types.SimpleNamespace(level=x[2] * 1), {{0: x[3] * 1}}, list(range(n))
arguments = [n, late, a, grid, x, y, u, idx, mask, k, r, s, m, box, table, items]
outside = lambda: LEVEL
"""
_MODES = {
    "torch": "«¦¦¦¦mode = lib.no_grad()¦mode = lib.inference_mode()»",
    "paddle": "«¦¦¦mode = lib.no_grad()»",
}
_FUNCTION = (
    "def program(n, late, a, grid, x, y, u, idx, mask, k, r, s, m, box, table, items):⟦"
    "global LEVEL↵t, v, row, j, total, log, pair = y[0], x[1], a[0], 1, 0, [], (0, x[0])↵"
    "{}return s, t, v, m, row, r, total, log, pair⟧"
)


def _filled(choices: Choices, form: str, depth: int) -> str:
    def fill(match: re.Match[str]) -> str:
        slot = match[1]
        if slot == "X":
            return _statement(choices)
        nests = depth > 0 and choices.chance(15 if slot == "P" else 60)
        table = (_EXPRESSIONS if nests else _LEAVES)[slot]
        return _filled(choices, choices.pick(options_in(table)), depth - 1)

    return re.sub(r"\$([A-Z])", fill, choices.alternatives(form))


def _statement(choices: Choices) -> str:
    return _filled(choices, choices.pick(options_in(_STATEMENTS)), choices.between(1, 2))


def _loop(choices: Choices, headers: str, inner: str | None = None) -> str:
    body = [_statement(choices) for _ in range(choices.between(1, 4))]
    if inner:
        body.insert(choices.between(0, len(body)), inner)
    return f"{choices.alternatives(choices.pick(options_in(headers)))}⟦{'↵'.join(body)}⟧"


def generate(choices: Choices, library: Library) -> Program:
    inner = _loop(choices, _INNER_LOOPS) if choices.chance(40) else None
    lines = laid_out(_FUNCTION.format(_loop(choices, _LOOPS, inner)))
    setups = [choices.alternatives(_WORLD + _MODES[library.name]) for _ in range(2)]
    # The code that the first calls have left must notice another world.
    setups = [setups[0], *setups[: choices.between(1, 2)]]
    calls = [Call(each, seed + choices.below(1000)) for seed, each in enumerate(setups)]
    return Program(lines, calls, _PRELUDE, exit_period=choices.weighted({0: 4, 1: 1, 3: 1, 7: 1}))
