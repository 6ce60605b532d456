#include "opcode/global/allocations.h"

#include <array>
#include <stdexcept>

namespace sot {

namespace {

/// A subtype written in C inherits the trampoline and keeps it, so these are never reused.
struct Watched {
  PyTypeObject *type = nullptr;
  allocfunc original = nullptr;
  void (*notify)(int64_t) = nullptr;
  int64_t weight = 0;
};

constexpr size_t mostTypes = 4;
std::array<Watched, mostTypes> watched;

template <size_t index> PyObject *allocate(PyTypeObject *type, Py_ssize_t items) {
  const Watched &entry = watched[index];
  if (entry.notify) entry.notify(entry.weight);
  return entry.original(type, items);
}

constexpr std::array<allocfunc, mostTypes> trampolines{allocate<0>, allocate<1>, allocate<2>,
                                                       allocate<3>};

} // namespace

void watchAllocations(PyTypeObject *type, void (*notify)(int64_t), int64_t weight) {
  for (size_t index = 0; index < mostTypes; ++index) {
    Watched &entry = watched[index];
    if (!entry.type) entry = {asType(share(type).release()), type->tp_alloc};
    if (entry.type != type) continue;
    entry.notify = notify;
    entry.weight = weight;
    if (type->tp_alloc == entry.original) type->tp_alloc = trampolines[index];
    return;
  }
  throw std::length_error("too many tensor types to watch");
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
