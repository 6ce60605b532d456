"""Functions that between them use most of the language. Each takes an array and a log."""

import abc
import collections
import collections.abc
import contextlib
import contextvars
import dataclasses
import enum
import functools
import itertools
import math
import operator
import types
import typing

import numpy as np

PROGRAMS = []
SETTING = contextvars.ContextVar("setting", default=1.0)
TABLE = {"gain": 2.0, "order": [2, 0, 1], "nested": {"shift": (0.5, 1.5)}}
READ_ONLY = types.MappingProxyType(TABLE)


def program(function):
    PROGRAMS.append(function)
    return function


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3


class Pair(typing.NamedTuple):
    low: object
    high: object = 4.0


@dataclasses.dataclass
class Body:
    position: object
    mass: float = 2.0
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.weight = self.position * self.mass


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


class Shape(abc.ABC):
    sides = 0

    def __init__(self, size):
        self.size = size

    @abc.abstractmethod
    def area(self): ...

    @property
    def doubled(self):
        return self.size * 2

    @doubled.setter
    def doubled(self, value):
        self.size = value / 2

    @classmethod
    def unit(cls, like):
        return cls(np.ones_like(like))

    @staticmethod
    def half(value):
        return value / 2


class Square(Shape):
    sides = 4

    def __init__(self, size, *, name="square"):
        super().__init__(size + 1)
        self.name = name

    def area(self):
        return self.size**2 * super().sides + self.sides


class Scaled:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return getattr(instance, self.name) * 3

    def __set__(self, instance, value):
        setattr(instance, self.name, value + 1)


class Proxy:
    scaled = Scaled()

    def __init__(self, **fields):
        self.fields = fields

    def __getattr__(self, name):
        try:
            return self.fields[name]
        except KeyError:
            raise AttributeError(name) from None


class Vector:
    __slots__ = ("data",)

    def __init__(self, data):
        self.data = data

    def __add__(self, other):
        return Vector(self.data + other.data) if isinstance(other, Vector) else NotImplemented

    def __rmul__(self, factor):
        return Vector(self.data * factor)

    def __neg__(self):
        return Vector(-self.data)

    def __getitem__(self, index):
        return self.data[index]

    def __setitem__(self, index, value):
        self.data[index] = value

    def __len__(self):
        return len(self.data)

    def __call__(self, shift):
        return self.data + shift

    def __repr__(self):
        return f"Vector of {len(self)}"


class Annotated:
    def __class_getitem__(cls, item):
        return cls.__name__, item


class Countdown:
    def __init__(self, start):
        self.left = start

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return self.left


class Scope:
    def __init__(self, log, swallow=False):
        self.log, self.swallow = log, swallow

    def __enter__(self):
        self.log.append("enter")
        return 2.0

    def __exit__(self, kind, error, traceback):
        self.log.append(kind and kind.__name__)
        return self.swallow


class Record(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        super().__setattr__(key, value)


@contextlib.contextmanager
def logged(log, name):
    log.append(f"<{name}>")
    try:
        yield len(name)
    finally:
        log.append(f"</{name}>")


@functools.lru_cache
def triangle(n):
    return n * (n + 1) // 2


def affine(x, /, scale=2.0, *terms, shift=0.5, **named):
    return x * scale + shift + sum(terms) + len(named)


@program
def branches_and_loops(x, log):
    for i in range(5):
        if i == 1:
            continue
        if 2 < i <= 3 or not i:
            x = x + i
        elif i > 3:
            break
    else:
        log.append("never")
    count = 3
    while count:
        x, count = x * 0.5, count - 1
    log.append((i, count and 5, count or 6, None if log else 1))
    return x


@program
def calls(x, log):
    options = {"shift": 3.0, "other": 1}
    log.append(affine(1, 2, 3, shift=4, extra=5))
    return affine(x), affine(x, *[3.0, x], **options), affine(*(x,), scale=-1.0)


@program
def closures(x, log):
    total = x

    def add(y, times=2, *, twice=False):
        nonlocal total
        total = total + y * times * (2 if twice else 1)
        return total

    makers = [lambda v, k=k: v * k + total for k in (1, 2)]
    add(x)
    add(1.0, twice=True)
    log.append(add.__name__)
    return [make(x) for make in makers]


@program
def comprehensions(x, log):
    rows = [x * i + j for i in range(3) if i for j in (0, 1)]
    named = {f"r{i}": row for i, row in enumerate(rows, 1)}
    log.append(sorted({len(name) + i for i, name in enumerate(named)}))
    first, *middle, last = named.values()
    (a, b), c = (first, last), [*middle, *rows[:1]]
    return a - b, c, {**named, "x": x}


@program
def generators(x, log):
    def running(start):
        received = yield start
        try:
            yield from (start * k for k in (received, 3))
        finally:
            log.append("closed")
        return "done"

    def outer():
        log.append((yield from running(x + 1)))

    generator = running(x)
    values = [next(generator), generator.send(2)]
    generator.close()
    delegating = outer()
    values += [next(delegating), delegating.send(4), *delegating]
    return values, sum(v * 2 for v in values), any(n > 1 for n in (1, 2, 3))


@program
def generator_in_a_loop_with_writes(x, log):
    def halves():
        for start in (0, 2):
            yield x[start : start + 2]

    for half in halves():
        half += len(log)
        log.append(len(half))
    return x * 2


@program
def exceptions(x, log):
    for key in ("gain", "missing"):
        try:
            try:
                x = x * TABLE[key]
            except (ValueError, KeyError) as error:
                log.append(error.args)
                raise LookupError(key) from error
            else:
                log.append("else")
            finally:
                x = x + 1
        except LookupError as error:
            log.append(type(error.__cause__).__name__)
    try:
        try:
            assert not log, "not empty"
        except AssertionError:
            log.append(1)
            raise
    except AssertionError:
        return x - 1


@program
def context_managers(x, log):
    with Scope(log) as factor, logged(log, "inner") as size:
        x = x * factor + size
    with Scope(log, swallow=True):
        x = x + 1
        raise ValueError("swallowed")
    with contextlib.suppress(KeyError), contextlib.nullcontext(3) as three:
        x = x * three
        x = TABLE["missing"]
    return x


@program
def context_variables(x, log):
    token = SETTING.set(3.0)
    try:
        x += SETTING.get()
    finally:
        SETTING.reset(token)
    return x * SETTING.get()


@program
def patterns(x, log):
    subjects = [(1, x), {"k": x, "j": 2}, Pair(x), Body(x), Colour.GREEN, "text", [1, 2, 3], 2.5]
    for subject in subjects:
        match subject:
            case Pair(low, high=high):
                x = x + low * high
            case (1, value):
                x = x + value
            case {"k": value, **rest}:
                x = x * len(rest) - value
            case Body(position=p, mass=m) if m > 1:
                x = x + p * m
            case Colour.RED | Colour.GREEN:
                log.append(subject.name)
            case str(text):
                log.append(text)
            case [_, *tail]:
                log.append(tail)
            case _:
                log.append(None)
    return x


@program
def strings(x, log):
    name = f"{'a'!r:>5}|{len(x):03d}|{0.5:.2f}|{Vector(x)}|{Level.LOW + 1}"
    log.append(name.upper().replace("A", "b").split("|"))
    log.append("-".join(str(n) for n in x.shape) + "%s=%d" % ("n", 3) + "{}".format(1.5))  # noqa: UP031, UP032
    return x * len(name) if name.startswith(" ") and "|" in name else x


@program
def classes(x, log):
    square = Square(x, name="one")
    square.doubled = square.doubled + 2
    log.append((square.name, isinstance(square, Shape), issubclass(Square, (int, Shape))))
    del square.name
    log.append((hasattr(square, "name"), type(square).__name__, sorted(vars(square))))
    return square.area(), Square.unit(x).size, Shape.half(x), square


@program
def descriptors(x, log):
    proxy = Proxy(gain=x)
    proxy.scaled = x
    log.append((getattr(proxy, "missing", 7), hasattr(proxy, "gain"), callable(proxy)))
    return proxy.gain + proxy.scaled


@program
def special_methods(x, log):
    vector = -(2 * Vector(x + 1) + Vector(x))
    vector[0] = vector[1]
    log.append((len(vector), bool(vector), list(Countdown(3)), 1 in Countdown(2)))
    for n in Countdown(2):
        x = x + vector(n)
    return x


@program
def records(x, log):
    body, pair, record = Body(x), Pair(x, x + 1), Record(first=x)
    body.tags.append(pair._replace(low=1.0))
    record["second"] = Frozen(x * 2).value
    space = types.SimpleNamespace(a=x, b=Level.HIGH)
    space.a = space.a * int(space.b) + Colour.GREEN.value
    log.append((pair._fields, list(record), {Colour.RED: 1}[Colour(1)], Frozen(1) == Frozen(1)))
    return body, pair, record, record.second, space, dataclasses.replace(body, mass=3.0)


@program
def lists_and_sets(x, log):
    items = [3, 1, 2] * 2 + TABLE["order"]
    items.insert(1, items.pop())
    items.remove(2)
    items.extend(range(2))
    items[1:3] = [7]
    del items[0]
    items.sort(key=lambda n: -n)
    items += (4,)
    seen = set(items) - {0}
    seen.add(9)
    seen |= {10}
    log.extend([items[::-1], items.index(3), items.count(1), sorted(seen & {1, 9}), 7 in seen])
    return x * max(items) + min(items, key=abs) + sum(reversed(items))


@program
def dicts(x, log):
    table = dict(TABLE["nested"], x=x)
    table.update({"y": x + 1}, z=3)
    table.setdefault("w", []).append(table.pop("z"))
    counts = collections.defaultdict(list)
    for key, value in table.items():
        counts[len(key)].append(value)
    del table["x"]
    log.append((list(table), table.get("q", 1), "y" in table, list(dict(zip("ab", (1, 2))))))
    return table | {"n": len(counts)}, counts


@program
def library_functions(x, log):
    scale = functools.partial(affine, shift=math.sqrt(4.0))
    pairs = list(itertools.product(range(2), (0.5, 1.5)))
    total = functools.reduce(operator.add, map(scale, itertools.repeat(x, 2)))
    chained = itertools.chain(filter(None, (0, 1)), itertools.islice(itertools.count(3), 2))
    log.append((list(chained), divmod(7, 2), round(2.567, 1), math.prod(x.shape), triangle(4)))
    log.append((max(pairs, key=operator.itemgetter(1)), operator.attrgetter("high")(Pair(1))))
    return total, list(itertools.accumulate([x, x, x])), abs(-x) + math.pi


@program
def generic_aliases(x, log):
    def first(items: collections.abc.Iterator[int], spare: dict[str, list[int]] | None = None):
        return next(items)

    log.append((collections.abc.Sequence[float], Annotated[3]))
    return x * first(iter([2]))


@program
def mapping_proxies(x, log):
    log.append(
        [*types.MappingProxyType({"a": 1}), *(key for key in READ_ONLY), len(set(READ_ONLY))]
    )
    return x * 2


@program
def imports(x, log):
    import os.path
    from math import tau

    log.append(os.sep)
    return x * tau


@program
def cycles_and_sharing(x, log):
    shared = [x + 1]
    ring = {"a": shared, "b": shared}
    ring["ring"] = ring
    x += 1
    ring["ring"]["a"].append(x)
    log.append(ring["a"] is ring["b"])
    return ring["b"]


def echo(log):
    try:
        while True:
            log.append((yield len(log)))
    except KeyError:
        return "stopped"


def delegate(log):
    log.append((yield from echo(log)))
    yield from (1, 2)


@program
def throwing_into_delegation(x, log):
    outer = delegate(log)
    steps = [next(outer), outer.send("sent"), outer.throw(KeyError), next(outer)]
    outer.close()
    return x * 2, steps


@program
def fused_opcodes(x, log):
    item, items = 5, [1, 2, 3, 4]
    low, high = items[1:3]
    items[low:high] = [item * item for item in items]
    low, high = high, low
    for value in items:
        if value > low + high:
            break
    log.append(f"{item!r:>{low}}{high!s}")
    return x[high:low] * item, all(each < value for each in items), tuple(each for each in items)


@program
def arrays(x, log):
    matrix = x.reshape(2, 2) * 2
    top, bottom = matrix
    for row in matrix:
        row += 1
    x[1:] += x[:-1]
    log.append((matrix.shape, matrix.ndim, matrix.dtype == np.float64, len(matrix)))
    return top - bottom, matrix.T, x.sum()
