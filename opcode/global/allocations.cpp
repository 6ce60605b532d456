#include "opcode/global/allocations.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace sot {

namespace {

struct Counter {
  Notify notify = nullptr;
  int64_t weight = 0, period = 1, countdown = period, periods = 1;

  void count() {
    if (--countdown > 0) return;
    if (notify) periods = notify(weight, periods);
    countdown = periods * period;
  }
};

/// A subtype written in C inherits the trampoline and keeps it, so these are never reused.
template <typename Slot> struct WatchedSlot {
  PyTypeObject *type = nullptr;
  Slot original = nullptr;
  Counter counter;
};
using Watched = WatchedSlot<allocfunc>;

constexpr size_t mostTypes = 24;
std::array<Watched, mostTypes> watched;
WatchedSlot<objobjargproc> stores;

template <size_t index> PyObject *allocate(PyTypeObject *type, Py_ssize_t items) {
  watched[index].counter.count();
  return watched[index].original(type, items);
}

int storeItem(PyObject *container, PyObject *key, PyObject *value) {
  stores.counter.count();
  return stores.original(container, key, value);
}

constexpr auto trampolines = []<size_t... index>(std::index_sequence<index...>) {
  return std::array<allocfunc, mostTypes>{allocate<index>...};
}(std::make_index_sequence<mostTypes>());

} // namespace

void watchAllocations(PyTypeObject *type, Notify notify, int64_t weight, int64_t period) {
  for (size_t index = 0; index < mostTypes; ++index) {
    Watched &entry = watched[index];
    if (!entry.type) entry = {asType(share(type).release()), type->tp_alloc};
    if (entry.type != type) continue;
    entry.counter = {notify, weight, period};
    if (type->tp_alloc == entry.original) type->tp_alloc = trampolines[index];
    return;
  }
  throw std::length_error("too many tensor types to watch");
}

bool isWatchedType(PyTypeObject *type) {
  return std::ranges::find(watched, type, &Watched::type) != watched.end();
}

void watchStores(PyTypeObject *type, Notify notify, int64_t weight, int64_t period) {
  objobjargproc &slot = type->tp_as_mapping->mp_ass_subscript;
  if (!stores.type) stores = {asType(share(type).release()), slot};
  stores.counter = {notify, weight, period};
  if (slot == stores.original) slot = storeItem;
}

void unwatchAllocations() {
  stores.counter = {};
  if (stores.type && stores.type->tp_as_mapping->mp_ass_subscript == storeItem)
    stores.type->tp_as_mapping->mp_ass_subscript = stores.original;
  for (size_t index = 0; index < mostTypes; ++index) {
    Watched &entry = watched[index];
    entry.counter = {};
    if (entry.type && entry.type->tp_alloc == trampolines[index])
      entry.type->tp_alloc = entry.original;
  }
}

} // namespace sot
