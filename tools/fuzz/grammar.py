"""The grammar of Python programs.

Every function has the same variables, each of one type, so any statement fits anywhere:

    x y t   tensors of one shape     n k j   ints; `n` is never assigned     r  a float
    own     a list made in the call  mine    a dict     box  a `Box`

`items`, `table`, `obj` and `other` are lists, dicts and boxes from outside. All tensor operations
give the same bits however they are fused, so results are compared exactly.

Alternatives are separated by semicolons, and the first does not recurse. `$T` is a tensor, `$I` an
int, `$R` a float, `$B` a condition, `$S` an iterable of tensors and `$C` an iterable of ints.
"""

PRELUDE = """
import collections, contextlib, functools, itertools, math, operator
from tools.fuzz.records import Mode, Pair, Record

class Failure(Exception):
    def __init__(self, code):
        super().__init__("failed", code)
        self.code = code

class Box:
    factor = 2
    def __init__(self, data, count=0):
        self.data = data
        self.count = count
    @property
    def level(self):
        LOG.append("get")
        return self.count + 1
    @level.setter
    def level(self, value):
        if value > 6:
            raise Failure(value)
        self.count = value - 1
    @functools.cached_property
    def doubled(self):
        return self.data * 2
    def scaled(self, x, by=1, *, shift=0):
        return x * (self.factor * by) + shift
    @classmethod
    def of(cls, x):
        return cls(x + cls.factor)
    @staticmethod
    def negated(x):
        return -x
    def __call__(self, x):
        self.count += 1
        return x - self.data
    def __add__(self, other):
        return Box(self.data + other.data, self.count) if isinstance(other, Box) else NotImplemented
    def __getitem__(self, index):
        if index >= 2:
            raise IndexError(index)
        return self.data + index
    def __bool__(self):
        return self.count != 1

class Crate(Box):
    factor = -1
    def scaled(self, x, by=1, *, shift=0):
        return super().scaled(x, by=-by) - shift
    def __getattr__(self, name):
        if name != "extra":
            raise AttributeError(name)
        return self.count * 2

class Scope:
    def __init__(self, swallows):
        self.swallows = swallows
    def __enter__(self):
        LOG.append("enter")
        return len(LOG) % 3
    def __exit__(self, kind, error, traceback):
        LOG.append(("exit", kind))
        return self.swallows

@contextlib.contextmanager
def counting(box):
    box.count += 1
    try:
        yield box.count
    finally:
        box.count -= 2

def make_cell():
    cell = 1
    def read():
        return cell
    def write(value):
        nonlocal cell
        cell = value
        return cell
    return read, write

def shifted(x, by=1):
    return x + by

def lowered(x, by=1):
    return x - by

def traced(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        LOG.append((len(args), sorted(kwargs)))
        return function(*args, **kwargs)
    return wrapper

def power(x, depth):
    return x if depth <= 0 else power(x * 2, depth - 1) - x

read, write = make_cell()
ORIGINAL = shifted

def outside():
    return LOG, COUNT, SCALE, WEIGHT, read(), items, table, obj, other, Box.factor
"""

EXPRESSIONS = {
    "T": """
        «x¦y¦t»; «x¦y¦t»; «x¦y¦t»; ($T «+¦-» $T); ($T «+¦-» $T); ($T * «$R¦$I»); ($T «+¦-» «$I¦$R»)
        ($T * $T); (-$T); abs($T); lib.where($T > $R, $T, $T); ($T if $B else $T); WEIGHT; $T[:]
        $O.data; $L[«0¦-1¦$I»]; $D[$K]; $D.get($K, $T); $O.scaled($T«¦, $I¦, shift=$I¦, by=$I»)
        $O($T); $O[$I]; $O.doubled; «Box¦$O».negated($T); shifted($T«¦¦, $I¦, by=$R»)
        sum($S, $T); next(iter($S)«, x¦»); (lambda a, b=$T: a - b * k)($T); power($T, $I % 3)
        functools.reduce(operator.add, $S, $T); functools.partial(shifted, by=$I)($T)
        Pair($T, $T)«.left¦[1]¦._replace(left=x)[0]»; Record($T).value; ($T, $T)[$B]
        traced(shifted)($T«¦, by=k»); getattr($O, "data"); ($T + $T[«0¦k¦-1¦n»]); $L.pop()
        lib.stack([$T, $T])[$I % 2]; ($T - ($T.max() + 100)); ($T + noise($T)); $H; $H; $H
        max([$T, $T], key=lambda a: float((a > 0).sum()))
    """,
    "I": """
        «k¦n¦j¦1¦2¦0»; «k¦n¦j»; «1¦2¦3¦-1¦0»; ($I «+¦-» $I); ($I * «2¦-1¦n»); COUNT; read(); x.ndim
        ($I «//¦%» «2¦3¦-2¦$I»); $O.«count¦count¦level¦factor»; len(«$L¦$D¦x¦LOG»); t.shape[«0¦-1»]
        «min¦max»($I, $I); abs($I); int($B); ($I «and¦or» $I); ($I if $B else $I); sum($C); (-$I)
        getattr($O, "extra", $I); write($I); ($I «&¦|¦^» $I); ($I «<<¦>>» 1); round($R)
        int(«$R¦($T > 0).sum()»); len(f"{k}{r:.1f}"); divmod($I, 3)[«0¦1»]; Mode($I % 2)
        len({$I, $I, 1}); math.«floor¦ceil»($R); sorted($C«¦, reverse=True¦, key=lambda a: -a»)[0]
        max($C, default=$I)
    """,
    "R": """
        «r¦0.5¦2.0»; r; «0.5¦-1.5¦0.0¦1.0»; SCALE; ($R «+¦-¦*» «$R¦$I»); («$R¦$I» / «2¦4¦$I»); (-$R)
        float($I); «min¦max»($R, $R); math.sqrt(«abs($R)¦$R»); ($T.max() + 100).item(); ($R ** 2)
    """,
    "B": """
        (k > «1¦0»); ($I «<¦>¦==¦!=¦<=¦>=» $I); ($I «<¦>¦==» $I); ($R «<¦>=¦==» «$R¦$I»); (not $B)
        ($B «and¦or» $B); (0 <= $I < $I); bool(($T > 0).«any¦all»()); bool($T.max() > $R); flag
        ($K «in¦not in» $D); bool(«$L¦$D¦$O¦$I¦$R»); ($T is $T); ($O «is¦is not» $O); ($L is $L)
        isinstance(«$O, Crate¦$I, bool¦k, int¦r, float»); hasattr($O, "extra"); ($I in «$C¦(1, 2)»)
        «any¦all»(a > $I for a in $C); ($D.get($K) is None); (x.dtype == lib.float32)
        (x.shape == «(2, 3)¦y.shape»); (type($O) is Box); ("extra" in vars($O))
    """,
    "O": "«box¦obj¦other»; «box¦obj¦other»; «obj¦Box($T, $I)¦Crate($T)¦($O + $O)¦$O.of($T)»",
    "L": "«own¦items»; «own¦items»; «own¦items¦items[«1:¦::-1¦:k»]¦[$T, *own[:2]]¦list($S)»",
    "D": "«mine¦table»; «mine¦table»; «table¦dict(table, b=$T)¦{**mine, $K: $T}¦(mine | table)»",
    "K": """«"a"¦"b"»; "a"; "b"; «"c"¦$I % 2¦f"{'ab'[k % 2]}"»""",
    "S": """
        (x, y); [$T, $T]; $L[:3]; itertools.islice($L, 3); list($D.values())[:3]; reversed($L[:3])
        [$T for j in $C«¦ if $B»]; ($T for j in $C«¦ if $B»); [t + $I for t in $S]; $O; $G; $G
        map(«shifted¦lambda a: a * k¦$O», $S); (a - b for a, b in zip($S, $S)); Pair($T, $T)
        {j: $T for j in $C}.values(); itertools.chain($S, $S); filter(lambda a: $B, $S)
    """,
    "C": """
        range(2); range(«n¦n¦3¦$I % 3»); («$I, $I¦1, 2, 3»); range(«1, n¦n, 0, -1¦0, 4, 2»); x.shape
        [$I for j in $C]; reversed(range(n)); (j * 2 for j in range(n) if j != k)
    """,
}

STATEMENTS = """
    «t¦x¦y» = $T; t = $T; t = $T; «t¦x¦y» «+¦-»= $T; «t¦x¦y» *= «$R¦$I»; «k¦j» «=¦+=¦-=» $I
    r «=¦*=» $R; «t¦x»[«0¦-1¦k¦1:»] = «$R¦$I»; x, y = y, x; t, y = $T, $T; t, *own = $S; x, y = $S
    t = y = $T; LOG.append(«$I¦$R¦$T¦$B¦$K¦$O¦$L¦($I, $T)¦f"{k} {r}"»); COUNT «=¦+=» $I
    SCALE = $R; WEIGHT «=¦-=» $T; $L[$I] = $T; $L[«0¦-1»] += $T; $L[:1] = [$T, $T]
    $L.«append($T)¦append($T)¦insert($I, $T)¦extend(list($S)[:2])¦reverse()¦pop()¦clear()»
    own = «$L¦[$T]¦$L + [$T]¦$L.copy()»; del $L[«0¦-1¦1:»]; $D[$K] «=¦=¦+=» $T; del $D[$K]
    $D.«setdefault($K, $T)¦pop($K, None)¦update(b=$T)¦popitem()¦update($D)»; mine = $D; box = $O
    $O.«count¦count¦level» «=¦+=» $I; $O.data «=¦+=» $T; write($I); $O.«extra¦factor» = $I
    «del $O.extra¦setattr($O, "count", $I)¦vars($O)["count"] = $I¦Box.factor = $I»; t = $H; t = $H
    «assert $B, $I¦del t¦print(end="")»; j = (k := $I) + 1
"""
#: `⟦` and `⟧` enclose a block, and `↵` ends a line. `$X` stands for statements, `$Y` for those of a
#: loop, `$J` for a jump, and `$F` for a counter that nothing else names.
COMPOUND_STATEMENTS = """
    if $B:⟦$X⟧; if $B:⟦$X⟧else:⟦$X⟧; if $B:⟦$X⟧elif $B:⟦$X⟧else:⟦$X⟧; if $B:⟦$J⟧; if $B:⟦$J⟧
    if «$I¦$L¦$O¦$T.max() > $R¦($T > 0).any()»:⟦$X⟧else:⟦$X⟧
    for j in $C:⟦$Y⟧; for t in $S:⟦$Y⟧; for «j in $C¦j, t in enumerate($S)»:⟦$Y⟧else:⟦$X⟧
    for j, t in zip(range(3), «$L¦$D.values()»):⟦$Y⟧; for key, t in list($D.items())[:3]:⟦$Y⟧
    $F = 0↵while ($F := $F + 1) < «3¦n»«¦ and $B»:⟦$Y⟧«¦else:⟦$X⟧»
    try:⟦$X⟧except $E:⟦$X⟧; try:⟦$X⟧finally:⟦$X⟧; try:⟦$X↵$Z⟧except $E:⟦$X⟧else:⟦$X⟧finally:⟦$X⟧
    try:⟦$X↵$Z⟧except $E as error:⟦LOG.append(«error¦type(error)¦len(error.args)»)↵«$X¦$Z¦raise»⟧
    try:⟦$Z⟧except Failure:⟦$X⟧except Exception as error:⟦«$X¦raise Failure(k) from error»⟧
    with Scope($B)«¦ as j¦, Scope(False)»:⟦$X«¦↵$Z»⟧; with counting($O) as j:⟦$X⟧
    with contextlib.suppress($E):⟦$X↵$Z⟧; with quiet():⟦$X⟧
    match $I:⟦case 0:⟦$X⟧case 1 | 2 if $B:⟦$X⟧case j:⟦$X⟧⟧
    match «$L¦($T, $I)¦$D¦$O¦Record($T, $I)»:⟦case $P:⟦$X⟧case _:⟦$X⟧⟧
    def inner(a, b=$I):⟦nonlocal k, t↵k += b↵t = t + a↵return $T⟧y = inner($T«¦, $I»)
    closures = [lambda a«¦, j=j»: a + j for j in $C]↵for each in closures:⟦t = each(t)⟧
    source = iter($S)↵t = next(source, x)↵$X↵y = next(source, y)
"""
#: Exception types, statements that may raise, and patterns.
PARTS = {
    "E": "Exception; Exception; Failure; LookupError; (IndexError, Failure); ArithmeticError",
    "Z": """
        raise Failure($I); if $B: raise «Failure($I)¦KeyError($K)¦ValueError»; t = t + t[$I]
        j //= $I; if $B: raise Failure(k)
    """,
    "P": '[t]; [t, *_]; (t, int(j)); {"a": t}; Box(count=0); Crate(data=t); Record(t, 1); [_, y]',
}

#: The lines of a call's set-up, by the words in a program that depend on them: the usual form, and
#: what it may change to. Later lines use earlier ones.
WORLD = {
    "t|shape": "shape = (2, 3); shape = «(3, 3)¦(4, 2)¦(2, 5)¦(1, 3)¦(5,)¦(3, 17)»",
    "t|dtype": 'dtype = "float32"; dtype = «"float64"¦"float64"¦"int64"»',
    "x": """
        x = tensor(shape, dtype)
        x = tensor(shape, dtype, «"transposed"¦"stepped"¦"dense", "special"»)
    """,
    "y": "y = tensor(shape, dtype); y = «x¦x¦x[:]»; x, y = pair(shape, dtype)",
    "n": "n = 2; n = «0¦1¦3¦4»",
    "k": "k = 1; k = «0¦2¦3¦-1¦7»; k = «0¦2¦3¦True»",
    "r": "r = 0.5; r = «2.0¦-1.5¦0.0¦-0.0¦1¦inf¦nan»",
    "flag": "flag = True; flag = «False¦False¦0¦None»",
    "COUNT": "COUNT = 1; COUNT = «0¦2¦5»",
    "SCALE": "SCALE = 2.0; SCALE = «0.5¦-1.0¦3»",
    "WEIGHT": "WEIGHT = tensor(shape, dtype); WEIGHT = «x¦y»",
    "LOG": "LOG = []; LOG = [0]",
    "read": "write(1); write(«0¦2¦3»)",
    "items": "items = [tensor(shape, dtype), y]; items = «[]¦[x]¦[x, x, y]¦[y, WEIGHT]»",
    "table": """
        table = {"a": tensor(shape, dtype), "b": x}; table = «{}¦{"b": y, "a": x}¦{"a": y, 0: x}»
        table = collections.«OrderedDict(a=x, b=y)¦defaultdict(lambda: WEIGHT, a=x)»
    """,
    "obj": "obj = Box(tensor(shape, dtype)); obj = «Box(x)¦Box(y, 1)¦Box(y, 6)¦Crate(x, 2)»",
    "other": "other = Box(y, 2); other = «obj¦obj¦Crate(x, 1)»",
    "extra|factor|scaled": "pass; obj.«extra = 3¦factor = 4¦scaled = lambda x, *_, **__: x + 5»",
    "factor|scaled|of": "Box.factor = 2; Box.factor = «3¦0»",
    "shifted": "shifted = ORIGINAL; shifted = lowered",
    "shifted|ORIGINAL": "ORIGINAL.__defaults__ = (1,); ORIGINAL.__defaults__ = (4,)",
}
