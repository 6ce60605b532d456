"""Generates programs whose objects are also used by a thread, a signal handler or finalisers.

`$G` is a moment at which the other party may act; see `interleaving.py`. `$I` is an int, `$B` a
condition, `$O` an object that may have a finaliser or a weak reference, and `$X` a block.
"""

import re

from tools.fuzz.choices import Choices
from tools.fuzz.libraries import Library
from tools.fuzz.program import Call, Program
from tools.fuzz.python_programs import laid_out, options_in

_PRELUDE = """
import functools, types, weakref
from tools.fuzz import interleaving

class State:
    limit = 3

class Slots:
    __slots__ = ("count", "held")

class Plain:
    def __init__(self, name):
        self.name = name

class Lease(Plain):
    def __del__(self):
        FREED.append(self.name)

def watched(value, name):
    REFS.append(weakref.ref(value, lambda _: FREED.append(name)))
    return value

def make_cell():
    cell = 0
    def read():
        return cell
    def add(step):
        nonlocal cell
        cell += step
    return read, add

def name_of(value):
    return getattr(value, "name", None)

@functools.lru_cache(maxsize=2)
def cached(key):
    LOG.append("miss")
    return s.count + key

read, add = make_cell()
FREED, REFS = [], []

def outside():
    interleaving.cancel()
    held = [name_of(each) for each in (s.held, slots.held, HELD, *bag, *shelf.values())]
    seen = s.count, s.stop, s.items, s.data, slots.count, COUNT, read(), State.limit, table, LOG
    facts = seen, held, list(FREED), [ref() is None for ref in REFS], tuple(cached.cache_info())
    # No guard may keep a key alive.
    global key
    gone, key = weakref.ref(key), None
    by_object.clear()
    return facts, gone() is None
"""

_SHARED_INTS = "s.count¦slots.count¦COUNT¦read()¦len(s.items)¦len(table)¦State.limit"
_RULES = {
    "G": ["tick = tick + 1↵np.median(tick)"],
    "I": options_in(f"""
        «{_SHARED_INTS}»; «{_SHARED_INTS}»; «k¦1¦2»; table.get(«"a"¦"b"», 0); sum(s.items)
        by_object[key]; len(FREED); (s.items[«0¦-1»] if s.items else 0); cached(«0¦1¦2»)
    """),
    "B": options_in("""
        s.stop; not s.stop; $I > «0¦1¦2»; s.items; "b" in table; REFS[0]() is None; 5 in s.items
    """),
    "O": options_in("""
        None; None; s.held; slots.held; HELD; mine; «Lease¦Plain»("new"); [mine]; shelf.get("a")
        (bag.pop() if bag else None)
    """),
}
_UPDATES = options_in("""
    s.count «+=¦=» «1¦$I»; slots.count += «1¦$I»; COUNT += «1¦$I»; add(«1¦$I»)
    s.items.append(«5¦$I»); s.items.append(5); s.items = «[]¦[$I]»; s.items.insert(0, $I)
    LOG.append(s.items.pop(«0¦») if s.items else None); table[«"a"¦"b"¦"c"»] = $I; s.items.clear()
    table.«pop("a", None)¦setdefault("b", $I)¦update(c=$I)»; LOG.append($I); by_object[key] += 1
    s.data = s.data * 2; s.data += 1; s.stop = «True¦False»
""")
_STATEMENTS = _UPDATES + options_in("""
    $G; $G; $G; $G; $G; $G; $G; $G; $G; $G; t = t «+¦*» «2¦$I»; t = t * 2 + s.data; x += «1¦t»
    k += $I; LOG.append(«len(FREED)¦$B»); taken, s.items = s.items, []↵k += len(taken)
    «s.held¦slots.held¦HELD¦mine¦shelf["a"]» = $O; «s.held¦slots.held¦HELD¦mine» = $O
    «bag.clear()¦shelf.clear()¦bag.append($O)¦shelf.pop("a", None)¦name_of($O)»; t = t + x
    print(end=""); cached.cache_clear(); LOG.append(«(k, t)¦[k]¦{"k": k}»); k += len(FREED)
""")
_COMPOUND_STATEMENTS = options_in("""
    if $B:⟦$X⟧; if $B:⟦$X⟧else:⟦$X⟧; for _ in range(«2¦3»):⟦$X⟧; try:⟦$X⟧finally:⟦$X⟧
    for _ in range(«3¦9»):⟦if $B:⟦break⟧$G↵t = t * 2 - 1«¦↵s.count += 1»⟧
    for turn, item in enumerate(s.items):⟦if turn > 3:⟦break⟧$G↵k += item⟧
""")
_ACTIONS = [update for update in _UPDATES if "data" not in update] + options_in("""
    s.stop = True; s.stop = True; s.count += 10; State.limit = 7; s.data = s.data * 0
""")
_HELD = "«None¦Plain({0})¦Lease({0})¦Lease({0})¦[Lease({0})]¦watched(Plain({0}), {0})¦{1}»"
_SLOT = re.compile(r"\$([A-Z])")


def _expand(choices: Choices, template: str, depth: int) -> str:
    def fill(match: re.Match[str]) -> str:
        if match[1] == "X":
            return _block(choices, choices.between(1, 3), depth - 1)
        return _expand(choices, choices.pick(_RULES[match[1]]), depth)

    return _SLOT.sub(fill, choices.alternatives(template))


def _block(choices: Choices, length: int, depth: int) -> str:
    def statement() -> str:
        is_compound = depth > 0 and choices.chance(20)
        return choices.pick(_COMPOUND_STATEMENTS if is_compound else _STATEMENTS)

    return "↵".join(_expand(choices, statement(), depth) for _ in range(length))


def _world(choices: Choices) -> str:
    def held(name: str) -> str:
        tensor = f"watched(np.ones(2), {name!r})«¦[:1]»"
        return choices.alternatives(_HELD.format(repr(name), tensor))

    return f"""
s, slots, key, HELD, bag, shelf, REFS = State(), Slots(), Plain("key"), None, [], {{}}, []
FREED, LOG, COUNT, State.limit, by_object = [], [], 0, 3, {{key: 1}}
s.count, s.stop, slots.count, table = 0, False, 0, {{"a": 1}}
s.items, s.data = {choices.pick(("[1]", "[]", "[1, 2]"))}, tensor((3,), "float32")
s.held, slots.held, HELD = {held("s")}, {held("slots")}, {held("global")}
bag, shelf = [{held("first")}, {held("last")}], {{"a": {held("shelf")}}}
REFS.append(weakref.ref(State))
add(-read())
cached.cache_clear(), cached(0), cached(1)
arguments = tensor((3,), "float32"), np.zeros(1), 1
"""


def _action(choices: Choices) -> str:
    # The other party only reads and writes shared numbers.
    body = "; ".join(choices.pick(_ACTIONS) for _ in range(choices.between(1, 2)))
    body = choices.alternatives(body.replace("$I", f"«1¦{_SHARED_INTS}»"))
    run = choices.pick(("in_thread", "in_signal_handler"))
    return (
        f"def action():\n    global COUNT\n    {body}\n"
        f"interleaving.schedule(action, interleaving.{run}, {choices.between(1, 3)})"
    )


def generate(choices: Choices, library: Library) -> Program:
    body = "↵".join([_block(choices, choices.between(1, 3), 1), _expand(choices, "$G", 0)])
    body += f"↵{_block(choices, choices.between(1, 5), 2)}↵return t * 2 + 1, k, name_of(mine)"
    text = f"def program(x, tick, k):⟦global COUNT, HELD↵t, mine = x, None↵{body}⟧"
    world, setups = _world(choices), []
    for _ in range(choices.between(5, 8)):
        if choices.chance(15):
            world = _world(choices)
        setups.append(world + (_action(choices) if choices.chance(45) else ""))
    calls = [Call(setup, seed) for seed, setup in enumerate(setups)]
    return Program(laid_out(text), calls, _PRELUDE, interleaves=True)
