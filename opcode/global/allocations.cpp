#include "opcode/global/allocations.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace sot {

namespace {

/// A subtype written in C inherits the trampoline and keeps it, so these are never reused.
struct Watched {
  PyTypeObject *type = nullptr;
  allocfunc original = nullptr;
  void (*notify)(int64_t) = nullptr;
  int64_t weight = 0, period = 1, countdown = 1;
};

constexpr size_t mostTypes = 24;
std::array<Watched, mostTypes> watched;

template <size_t index> PyObject *allocate(PyTypeObject *type, Py_ssize_t items) {
  Watched &entry = watched[index];
  if (--entry.countdown == 0) {
    entry.countdown = entry.period;
    if (entry.notify) entry.notify(entry.weight);
  }
  return entry.original(type, items);
}

constexpr auto trampolines = []<size_t... index>(std::index_sequence<index...>) {
  return std::array<allocfunc, mostTypes>{allocate<index>...};
}(std::make_index_sequence<mostTypes>());

} // namespace

void watchAllocations(PyTypeObject *type, void (*notify)(int64_t), int64_t weight, int64_t period) {
  for (size_t index = 0; index < mostTypes; ++index) {
    Watched &entry = watched[index];
    if (!entry.type) entry = {asType(share(type).release()), type->tp_alloc};
    if (entry.type != type) continue;
    entry.notify = notify;
    entry.weight = weight;
    entry.period = entry.countdown = period;
    if (type->tp_alloc == entry.original) type->tp_alloc = trampolines[index];
    return;
  }
  throw std::length_error("too many tensor types to watch");
}

bool isWatchedType(PyTypeObject *type) {
  return std::ranges::find(watched, type, &Watched::type) != watched.end();
}

void unwatchAllocations() {
  for (size_t index = 0; index < mostTypes; ++index) {
    Watched &entry = watched[index];
    entry.notify = nullptr;
    if (entry.type && entry.type->tp_alloc == trampolines[index])
      entry.type->tp_alloc = entry.original;
  }
}

} // namespace sot
