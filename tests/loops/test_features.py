"""What a native loop can have in it."""

import bisect
import heapq
import itertools
import math
import random
from collections import defaultdict, deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import sot
from tests.support.loops import check, floats, integers

N = 24


def test_nested_ranges_with_bounds_that_change():
    def solve(lower, x):
        for i in range(len(x)):
            for j in range(i):
                x[i] -= lower[i, j] * x[j]
            for j in range(i, -1, -3):
                lower[j, i] = x[j]

    check(solve, floats(N, N), floats(N), whole=True)


def test_arrays_lists_enumerate_zip_and_reversed():
    def walk(rows, weights):
        total = 0
        for i, (row, weight) in enumerate(zip(rows, weights), start=1):
            for x in reversed(row):
                total = total * 0.5 + i * x * weight
            for k in reversed(range(3)):
                total -= k
        return total, i, row, x

    check(walk, floats(N, 3), floats(N - 2).tolist(), whole=True)


def test_while_with_break_continue_and_else():
    def collatz(starts, lengths):
        for i in range(len(starts)):
            n = int(starts[i])
            if n == 0:
                continue
            while n != 1:
                n = 3 * n + 1 if n & 1 else n >> 1
                lengths[i] += 1
                if lengths[i] > 20:
                    break
            else:
                lengths[i] *= -1

    check(collatz, integers(30, N), np.zeros(N, int), whole=True)


@pytest.mark.parametrize("wanted", [70, -1])
def test_early_return(wanted):
    def find(grid, wanted):
        for i in range(grid.shape[0]):
            for j in range(grid.shape[1]):
                if grid[i, j] == wanted:
                    return i, j
        return None

    check(find, np.arange(80).reshape(20, 4), wanted, whole=True)


def test_indices_from_arrays_and_negative_ones():
    def scatter(at, x, out):
        for i in range(len(at)):
            out[at[i] - 5] += x[-i] + x[at[at[i]]]

    check(scatter, integers(10, N).astype(np.int32), floats(N), np.zeros(10), whole=True)


def test_each_number_keeps_its_class():
    def mix(single, small, out):
        total = 0
        for i in range(len(single)):
            out.append((i / 2, i > 3, single[i] * 2.0, small[i] + 1, small[i] > 3, total))
            total += single[i].item() if i < 12 else np.float64(i)

    check(mix, floats(N).astype(np.float32), integers(9, N).astype(np.uint8), [], whole=True)


def test_bit_operations():
    def checksum(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= int(byte)
            for _ in range(8):
                crc = (crc >> 1) ^ (0xEDB88320 & -(crc & 1))
        return ~crc | crc << 3

    check(checksum, integers(256, N).astype(np.uint8), whole=True)


def test_ints_never_wrap():
    def grow(out):
        n = 1
        for i in range(90):
            n *= 3
            out.append((n, 1 << i, -n // 7, n % 1000))

    check(grow, [])


def test_math_abs_min_and_max():
    def apply(a, out):
        for x in a:
            out.append(math.sin(x) + math.exp(x) * math.sqrt(abs(x)) + math.atan2(x, 2))
            out.append((min(x, 0), max(x, 0.5, -x), math.floor(x), round(x), np.tanh(x)))

    check(apply, floats(N), [], whole=True)


def test_complex_numbers():
    def escape(points, counts):
        for i, c in enumerate(points):
            z = 0j
            while abs(z) < 2 and counts[i] < 9:
                z = z * z + c
                counts[i] += 1
            points[i] = complex(z.imag, z.real).conjugate()

    check(escape, floats(N) + 1j * floats(N, seed=1), np.zeros(N, int), whole=True)


@pytest.mark.parametrize("kind", [complex, np.complex128, np.complex64])
def test_complex_products_fuse_what_eager_fuses(kind):
    def multiply(numbers, products, squares):
        for i in range(len(numbers)):
            products[i], squares[i] = numbers[i] * numbers[i - 1], numbers[i] ** 2

    numbers = [kind(z) for z in floats(N) + 1j * floats(N, seed=1)]
    check(multiply, numbers, *(np.zeros(N, kind) for _ in range(2)), whole=True)


def clamp(x, low=-0.5, *, high=0.5):
    if x < low:
        return low
    return high if x > high else x


def test_helpers_are_inlined():
    def make(scale):
        @sot.symbolic_translate
        def length(row):
            total = 0.0
            for x in row:
                total += clamp(x, high=scale) * clamp(x)
            return total

        return length

    def measure(rows, length, out):
        for i in range(len(rows)):
            out[i] = length(rows[i])

    check(measure, make=lambda: (floats(N, 3), make(0.7), np.zeros(N)), whole=True)


def test_methods_and_attributes():
    class Filter:
        __slots__ = ("gain", "level")

        def __init__(self):
            self.gain, self.level = 0.1, 0.0

        def feed(self, x):
            self.level += self.gain * (x - self.level)
            return self.level

    def smooth(a, low_pass, point, state):
        for i in range(len(a)):
            a[i] = low_pass.feed(a[i]) * point.x
            state.count += 1

    point = namedtuple("Point", "x y")(2.0, 3.0)
    check(smooth, floats(N), Filter(), point, SimpleNamespace(count=0), whole=True)


def test_lists_dicts_sets_deques_and_heaps():
    def tally(a):
        counts, groups, seen, window, heap, ordered = {}, defaultdict(list), set(), deque(), [], []
        for i, x in enumerate(a):
            key = int(x)
            counts[key] = counts.get(key, 0) + 1
            groups[key].append([i, x])
            if key not in seen:
                seen.add(key)
            window.append(x)
            heapq.heappush(heap, (x, i))
            if len(window) > 3:
                ordered.insert(bisect.bisect(ordered, x), window.popleft())
                heapq.heappop(heap)
        return counts, groups, seen, window, heap, ordered

    check(tally, integers(9, N), whole=True)


def test_strings():
    def count(text, counts):
        for letter in text:
            if letter.isalpha() and letter not in "aeiou":
                counts[ord(letter.lower()) - 97] += 1

    check(count, "The quick brown fox jumps over the lazy dog", np.zeros(26, int), whole=True)


def test_slices_products_and_fused_expressions():
    def eliminate(a, v):
        for k in range(1, len(a) - 1):
            a[k, k:] -= a[k, :k] @ a[:k, k:] * 0.01
            v[:k] = (v[1 : k + 1] + 2 * a[k, :k]) / 3
            v[k] = np.dot(a[k], a[::-1, k]) + np.linalg.norm(v) * 0.01 + a[:, k].max()
            step = np.zeros(3)
            step += np.exp(-abs(v[:3]))
        return step

    check(eliminate, floats(12, 12), floats(12), whole=True)


LIBRARY = [
    "x[x > 0].sum()",
    "x[at]",
    "np.add.at(x, at, 1.0)",
    "np.bincount(at, minlength=6)",
    "np.histogram(x, 3)",
    "x.cumsum()",
    "np.multiply.outer(x, x)",
    "np.einsum('i,i', x, x)",
    "np.tensordot(x, x, 1) + np.inner(x, x) + np.trace(np.diag(x))",
    "np.interp(0.5, np.linspace(0, 1, 6), x)",
    "np.searchsorted(np.sort(x), 0.1)",
    "np.select([x > 0], [x])",
    "np.polyval(x, 0.5)",
    "np.meshgrid(x, x)",
    "np.nanmean(x) + np.round(x, 1)",
    "np.fft.rfft(x)",
    "np.lib.stride_tricks.sliding_window_view(x, 2).sum(1)",
    "np.vecdot(x, x) + np.modf(x)[0]",
]


@pytest.mark.parametrize("expression", LIBRARY)
def test_a_call_of_numpy_does_not_end_the_loop(expression):
    scope = {"np": np}
    exec(f"def f(rows, at, out):\n for x in rows:\n  out.append({expression})", scope)
    check(scope["f"], floats(8, 6), integers(6, 4), [], whole=True)


def test_masked_and_indexed_stores():
    def clip(rows, at):
        for x in rows:
            x[x < 0] = 0
            x[at] += 1

    check(clip, floats(N, 6), integers(6, 4), whole=True)


@pytest.mark.parametrize("bits", ["PCG64", "MT19937", "Philox"])
def test_a_generator_keeps_its_stream(bits):
    def draw(rng, out):
        for i in range(N):
            out.append((rng.random(), rng.uniform(-1, i), rng.integers(i + 1), rng.normal(1, 2)))
            out.append((rng.standard_normal(), rng.exponential(), rng.random(2)))
            out.append(rng.integers(-5, 1 << 40))

    check(draw, np.random.Generator(getattr(np.random, bits)(1)), [], whole=True)


def test_a_random_state_keeps_its_stream():
    def draw(state, out):
        for i in range(N):
            out.append((state.rand(), state.randint(i + 1), state.randn(), state.uniform(0, 3)))
            out.append((np.random.random(), np.random.randint(2, 9), np.random.normal()))
        return np.random.get_state()

    def make():
        np.random.seed(2)
        return np.random.RandomState(1), []

    check(draw, make=make, whole=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.complex64])
def test_a_list_that_only_feeds_a_call(dtype):
    def gather(a, rows):
        for i in range(1, len(a)):
            rows.append(np.array([a[i], a[i - 1]]))
            rows.append(np.array([i, a[i], True]) * 2)
            rows.append(max([i, 20, i * 2 % 31]))

    check(gather, (floats(40) * 9).astype(dtype), [], whole=True)


def test_iterators_of_the_libraries():
    def visit(a, text):
        random.seed(1)
        for _ in range(20):
            for i, j in itertools.product(range(2), range(3)):
                a[i, j] += random.gauss(0, 1)
            for index in np.ndindex(2, 3):
                a[index] *= 0.5
            for i, letter in enumerate(text):
                a[0, i] += ord(letter)

    check(visit, floats(2, 3), "abc", whole=True)


def test_a_square_has_the_bits_of_pow():
    def square(a):
        for i in range(len(a)):
            a[i] = a[i] ** 2

    check(square, floats(20_000) * 10.0 ** (integers(300, 20_000) - 160), whole=True)


@pytest.mark.parametrize(
    "words", [("kitten", "sitting"), ("näive ✓", "naïve ✓✓")], ids=["ascii", "wide"]
)
def test_characters_of_strings(words):
    def distance(a, b):
        table = np.zeros((len(a) + 1, len(b) + 1), int)
        for i, x in enumerate(a * 2):
            for j in range(len(b)):
                cost = (x != b[j]) + (b[-1 - j] == "t") + (a == b)
                table[i % len(a) + 1, j + 1] = table[i % len(a), j] + cost
        return table

    check(distance, *(word * 3 for word in words))


def test_whole_arrays_are_compared_built_and_flipped():
    def relax(x, grid, log):
        for i in range(1, N):
            before = x.copy()
            x[:i] += 0.5**i * np.flip(x[:i])
            log.append((np.allclose(x, before, atol=1e-3), np.array_equal(x[1:], before[1:])))
            log.append((np.mgrid[:2, 1:i], np.r_[x[:2], i], np.flip(grid)))
        return np.flip(grid)

    check(relax, floats(N), floats(2, 3), [], whole=True)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8", "bool"])
def test_statistics_of_windows(dtype):
    def describe(x, image, out):
        for i in range(len(out)):
            window = x[i : 2 * i + 2]
            out[i, 0], out[i, 1] = window.std(), np.var(window[::2], ddof=i % 2 * (i > 1))
            out[i, 2], out[i, 3] = np.median(window), np.median(image[i : i + 3, 1:4])
            last = np.std(image), np.median(window)
        return last

    x, image = (abs(20 * each).astype(dtype) for each in (floats(300), floats(150, 5)))
    check(describe, x, image, np.zeros((140, 4)), whole=True)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -0.0, 1e200])
def test_statistics_of_odd_values(odd):
    def describe(x, out):
        for i in range(len(out)):
            out[i] = np.median(x[i : i + 4]), x[i : i + 3].std(ddof=i // 10)

    x = np.zeros(45)
    x[20:23] = odd
    assert check(describe, x, np.zeros((40, 2)))["warned"]


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_clipping_and_rounding(dtype):
    def limit(x, y):
        seen = []
        for i in range(len(x)):
            mixed = y[i] if i % 3 else float(y[i])
            seen.append((np.clip(x[i], -1, 2), np.clip(mixed, 0.0, y[0]), x[:i].clip(0, 1)))
            seen.append((round(mixed, 2), np.round(mixed, 1), np.around(mixed), round(y[i], 0)))
        return seen

    y = floats(N * 2) * 3
    y[[-4, -3, -2, -1]] = 2.675, -0.0, 0.125, 1e307
    check(limit, (floats(N * 2) * 3).astype(dtype), y, whole=True)
