"""Identity, aliases, odd arrays, iterators and finalisers."""

import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tests.support.loops import assert_native, check, compare, floats, forced


@pytest.mark.parametrize("other", [np.s_[:], np.s_[::-1], np.s_[1:]], ids=str)
def test_arguments_that_share_memory(other):
    def blend(a, b):
        for i in range(1, 20):
            a[i] = b[i - 1] * 0.5 + b[i]
            a[1:6] += b[:5]
            a[2:7] = b[1:6] * 0.25
            a[:3] = b[1:4]

    def make():
        a = floats(24)
        return a, a[other]

    check(blend, make=make, whole=True)


def test_views_that_escape_keep_their_identity_and_their_base():
    def split(a, first, second):
        for i in range(len(a)):
            row = a[i]
            first.append(row)
            second.append((row, a[i], row[::-1]))
        a += 1
        return row, first[-1].base is a

    check(split, floats(24, 3), [], [], whole=True)


def test_results_that_escape_are_not_reused():
    def integrate(x, history):
        for i in range(200):
            previous, x = x, x + 0.1 * np.sin(x * 2)
            if i % 7 == 0:
                history.append(x)
            if i % 11 == 0:
                history.append((x - previous)[1:])
        return previous, x

    check(integrate, floats(3), [], whole=True)


def test_swapped_arrays_stay_the_callers():
    def relax(old, new):
        for _ in range(21):
            new[1:-1] = (old[2:] + old[:-2]) / 2
            old, new = new, old
        return old, new

    check(relax, floats(8), floats(8, seed=1), whole=True)


def test_an_item_outlives_its_place_in_a_list():
    def rotate(rows):
        total = 0.0
        for i in range(200):
            old = rows[i % 2]
            rows[i % 2] = np.zeros(3) + i
            total += (old + rows[0]).sum()
        return total

    check(rotate, [floats(3), floats(3, seed=1)], whole=True)


class Doubling(np.ndarray):
    def __getitem__(self, key):
        return super().__getitem__(key) * 2


ODD = {
    "subclass": lambda a: a.view(Doubling),
    "masked": lambda a: np.ma.masked_less(a, 2),
    "field": lambda a: np.rec.fromarrays([a.astype("i1"), a]).view(np.ndarray)["f1"],
    "timedelta": lambda a: a.astype("m8[s]"),
    "float16": lambda a: a.astype(np.float16),
    "longdouble as objects": lambda a: a.astype(np.longdouble).astype(object),
    "byte-swapped": lambda a: a.astype(">f8"),
    "strided": lambda a: np.repeat(a, 2)[::-2],
    "one element throughout": lambda a: as_strided(a, strides=(0,)),
    "rows that overlap": lambda a: as_strided(a, (12, 2), (8, 8)),
    "columns": lambda a: np.asfortranarray(np.stack([a, a], 1)),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("convert", ODD.values(), ids=ODD)
def test_an_odd_array_comes_after_a_plain_one(convert):
    def accumulate(a):
        for i in range(1, len(a)):
            a[i] += a[i - 1]

    translated = forced(accumulate)
    for each in (np.copy, convert, convert, np.copy):
        compare(accumulate, translated, lambda each=each: (each(np.arange(1.0, 14.0)),))
    assert_native(translated)


def test_zero_dimensional_and_broadcast_arrays():
    def add(total, wide):
        for i in range(len(wide)):
            total += wide[i, 1]
            total[()] *= 0.5
            total[...] = total + (wide[i] * total).sum()

    check(add, make=lambda: (np.array(0.0), np.broadcast_to(floats(3), (24, 3))))


def test_a_list_grows_while_it_is_walked():
    def search(queue):
        for node in queue:
            if node < 30:
                queue.append(2 * node)
                queue.append(2 * node + 1)

    check(search, [1], whole=True)


def test_a_list_shrinks_while_it_is_walked():
    def drain(items, seen):
        for x in items:
            seen.append(x + items.pop())

    check(drain, list(range(41)), [], whole=True)


def test_a_dict_grows_while_it_is_walked():
    def extend(table):
        for key, value in table.items():
            table[key + (100 if key == 20 else 0)] = value + 1

    check(extend, dict.fromkeys(range(30), 0.5), raises=RuntimeError)


def test_a_shared_iterator_goes_on_where_the_loop_has_left_it():
    def head(items):
        rest = iter(items)
        total = 0
        for x in rest:
            total += x
            if x == 20:
                break
        return total, list(rest)

    check(head, list(range(30)))
    check(head, range(30))


class Mortal:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.append("dies")


def watched_array(log):
    array = np.zeros(2)
    weakref.finalize(array, log.append, "dies")
    return array


def replace(items, log):
    for i in range(len(items)):
        items[i] = None
        log.append(i)


def pop(items, log):
    while items:
        items.pop()
        log.append(len(items))


def rebind(items, log):
    for i in range(len(items)):
        last = items[i]
        items[i] = 0
        log.append(i)
    return last is None


@pytest.mark.parametrize("mortal", [Mortal, watched_array])
@pytest.mark.parametrize("function", [replace, pop, rebind])
def test_finalisers_run_when_they_would(function, mortal):
    def make():
        log = []
        return [mortal(log) if i % 10 == 5 else np.zeros(2) for i in range(40)], log

    check(function, make=make)


def test_a_reversed_list_ends_when_it_shrinks_below_its_position():
    def drain(items, last):
        seen = []
        for x in reversed(items):
            seen.append(x)
            for _ in range(1 + 2 * (x == last)):
                items.pop()
        return seen

    check(drain, list(range(100)), 20)


def test_a_list_finds_its_own_nan():
    def count(items):
        found = 0
        for x in items:
            found += x in items
        return found

    check(count, [np.float64(1)] * 30 + [np.float64("nan"), float("nan")])


def test_an_attribute_changes_through_its_dict():
    class Holder:
        pass

    def total(holder, attributes):
        result = 0
        for i in range(40):
            if i > 20:
                attributes |= dict(x=i)
            result += holder.x
        return result

    def make():
        holder = Holder()
        holder.x = 0
        return holder, vars(holder)

    check(total, make=make)


def test_a_generator_is_advanced_once_past_its_end():
    class Countdown:
        def __init__(self):
            self.asked = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.asked += 1
            if self.asked > 40:
                raise StopIteration
            return self.asked * 0.5

    def total(numbers, a):
        for x in numbers:
            a[0] += x
        for x in (y * 2 for y in range(40)):
            a[1] += x

    check(total, Countdown(), np.zeros(2), whole=True)
