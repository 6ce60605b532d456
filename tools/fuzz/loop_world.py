"""The variables of loop programs, and the values that a call's set-up gives them."""

PRELUDE = """
import cmath, io, math, types, warnings

FAULTS = ArithmeticError, IndexError, ValueError

class Box:
    def __init__(self, data):
        self.data, self.count, self.level = data, 1, 0.5
    @property
    def counted(self):
        self.count += 1
        return self.count

def frozen(array):
    array.flags.writeable = False
    return array

def shifted(array):
    # The view starts one element earlier, where the memory has one.
    base = array.base
    return base[:-1] if base is not None and base.size == array.size + 1 else array

def cells(function):
    return function.__closure__ or ()

def unknown(value):
    return stream.write(repr(value))

def meddle(array):
    array.put(0, stream.write("!"))
    globals().update(COUNT=-3, SCALE=2.0)
"""

_VECTOR = '«"dense"¦"dense"¦"dense"¦"stepped"¦"reversed"»'
_MATRIX = '«"dense"¦"dense"¦"transposed"¦"padded"¦"stepped"¦"upside down"¦"rotated"»'
_FLOAT = '«floats¦floats¦floats¦floats¦"float64"¦"float32"»'
_INT = '«ints¦ints¦ints¦ints¦ints¦"int64"¦"int32"¦"uint8"»'
_ODD = '«"special"¦"extreme"»'

#: The forms of each, as in `loop_grammar.py`. A form names only variables that come before it.
VARIABLES = {
    "floats": '"float64"; "float64"; "float64"; "float64"; "float32"; "float32"; "float16"',
    "ints": '"int64"; "int64"; "int64"; "int32"; "«int32¦int16¦int8»"; "uint«8¦8¦16¦32¦64»"',
    "a": f"""
        tensor((n, n), {_FLOAT}, {_MATRIX}); !tensor((n, n), floats, "overlapping")
        !tensor((n, n), floats, values={_ODD})
    """,
    "cube": f"tensor((n, 2, 3), {_FLOAT}, {_MATRIX})",
    "grid": f"tensor((n, n), {_INT}, {_MATRIX})",
    "x": f"""
        tensor((n,), floats); tensor((n,), floats, {_VECTOR}); tensor((n + 1,), floats)[1:]
        !tensor((n,), floats, values={_ODD}); !tensor((n,), floats, values={_ODD})
        !frozen(tensor((n,), floats)); !tensor((n,), floats, "expanded"); !tensor((n - 1,), floats)
    """,
    "y": f"""
        tensor((n,), floats); tensor((n,), {_FLOAT}, {_VECTOR}); tensor((n,), {_FLOAT}, {_VECTOR})
        «x¦x[:]¦x[::-1]¦shifted(x)¦shifted(x)¦a[1]¦a[:, -1]»; !tensor((n,), floats, values={_ODD})
        !«a.diagonal()¦tensor((n,), floats).astype(">f8")¦tensor((n,), ints)»
    """,
    "u": f"""
        tensor((n,), ints); tensor((n,), ints, {_VECTOR}); tensor((n + 1,), ints)[1:]
        !tensor((n,), ints, values="special"); !tensor((n,), "bool")
    """,
    "v": f"""
        tensor((n,), ints); tensor((n,), {_INT}, {_VECTOR}); tensor((n,), {_INT}, {_VECTOR})
        «u¦u[::-1]¦shifted(u)¦grid[:, 0]»; !u.view(u.dtype.str.replace("i", "u"))
    """,
    "w": f'«frozen¦»(tensor((n,), «"float64"¦"float64"¦"float32"», {_VECTOR}))',
    "z": f"""
        (tensor((n, 2), "float64") @ [1, 1j]).astype("complex«128¦128¦64»")«¦¦[::-1]»
        !tensor((2 * n,), "float64", values={_ODD}).view("complex128")
    """,
    "mask": f'tensor((n,), "bool", {_VECTOR})',
    "idx": """
        indices(n, 0, n«¦¦, "int32"¦, "uint8"¦, "uint64"»); indices(n, -n, n«¦, "int32"¦, "int8"»)
        np.arange(n)[::-1].copy(); !np.arange(1, n + 1)
    """,
    "out": "np.zeros(n)",
    "row": "tensor((n,), floats); «x¦a[0]»",
    "k": "«0¦1¦3¦-7¦12¦1000»; !«2**63 - 9¦-2**63 + 5¦2**31 - 3¦2**53¦10**30¦True»",
    "h": "«1¦0¦2¦-3¦27»",
    "big": "«2**63¦-2**63¦2**62¦2**53¦2**32¦2**31¦2**64» «-¦+» «0¦1¦10¦30¦200»; «2**50¦-2**45¦3»",
    "step": "2; «1¦3¦np.int32(2)»; !0",
    "r": "«0.0¦0.5¦-1.25¦0.1¦3.0¦-0.0»; !«inf¦-inf¦nan¦5e-324¦1e-300¦1e308¦-1e300¦2.0**53»",
    "s": "«1.0¦0.25¦-0.3¦2.5»; !«inf¦nan¦1e-320¦1e200¦2»",
    "flag": "True; False",
    "c": "«0j¦0.25 + 0.5j¦-1j¦complex(-0.0, 1)»; !complex(«inf, 1¦0, nan¦1e200, 1e200»)",
    "e": f"np.dtype({_INT}).type(«0¦1¦5¦100»)",
    "f": f"np.dtype({_FLOAT}).type(«0¦1.5¦-0.1¦-0.0»); !np.float«32¦64»(«inf¦nan¦3e38¦1e-44»)",
    "q": "«0¦0¦0.0¦1¦True¦np.float32(1)¦np.int32(2)¦np.True_»",
    "total": "np.float64(0)",
    "last": "None",
    "left": "late",
    "own": "[1]",
    "log": "[]",
    "items": "[each * 3 % 7 - 2 for each in range(n)]; list(range(n)); ![*range(n - 1), 2**63]",
    "rows": "[x, y]; (y, x)",
    "box": "Box(«x¦tensor((n,), floats)»)",
    "twin": "box; Box(None); types.SimpleNamespace(count=0)",
    "table": '{"count": 0, "level": 1.5, "data": «y¦tensor((n,), floats)», 0: 1.0, 1: 2.0}',
    "rng": """
        np.random.default_rng(«0¦1¦2»); np.random.Generator(np.random.«PCG64¦MT19937¦SFC64»(3))
    """,
    "stream": "io.StringIO()",
    "COUNT": "0; 5",
    "SCALE": "0.5; -2.0",
    "WEIGHTS": "(0.25, 0.5, -1.0); [1.0, 0.1, 2.0]",
}
ALWAYS_GLOBAL = ("COUNT", "SCALE", "WEIGHTS", "stream")
#: No statement binds these, so they can be globals as well as parameters.
NEVER_BOUND = ("n", "a", "cube", "grid", "w", "z", "mask", "idx", "log", "box", "table", "rng")
#: A program may make these itself, from a form that names no other.
MAY_BE_LOCAL = ("k", "h", "big", "r", "s", "flag", "c", "q", "total", "last", "own")
MODES = 'np.errstate(all="«raise¦ignore¦warn»"); np.errstate(«over¦divide¦invalid»="raise")'
