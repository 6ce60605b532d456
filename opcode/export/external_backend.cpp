#include "opcode/export/external_backend.h"

#include "opcode/cpython/hook.h"
#include "opcode/export/snapshot.h"

namespace sot {

namespace {

std::vector<int64_t> integersOf(PyObject *list) {
  std::vector<int64_t> values;
  for (PyObject *item : itemsOf(list)) values.push_back(PyLong_AsLongLong(item));
  return values;
}

} // namespace

void ExternalBackend::plan(Segment &segment) {
  // Other threads may replay the segment meanwhile, step by step.
  planned = true;
  const Object rows =
      Object::steal(PyObject_CallMethodOneArg(driver, SOT_NAME("plan"), snapshotOf(segment).get()));
  planned = rows != nullptr;
  if (!rows) return;
  for (PyObject *row : itemsOf(rows)) {
    const Objects fields = itemsOf(row);
    stretches.push_back({PyLong_AsSize_t(fields[0]), PyLong_AsSize_t(fields[1]),
                         segment.pool.keep(fields[2]), integersOf(fields[3]),
                         integersOf(fields[4])});
  }
}

bool ExternalBackend::run(Segment &segment, size_t &position, Registers &registers) {
  Unobserved unobserved;
  if (!planned) plan(segment);
  const auto stretch = std::ranges::lower_bound(stretches, position, {}, &Stretch::begin);
  if (stretch == stretches.end() || stretch->begin != position) return false;

  OwnedList inputs;
  for (int64_t slot : stretch->inputs)
    inputs.add(slot < 0 ? integer(registers.symbols[~slot]) : registers.values[slot]);
  const Object outputs = Object::steal(tryCall(stretch->runner, {inputs}));
  if (!outputs || outputs == Py_None) return false;
  for (auto [slot, output] : llvm::zip(stretch->outputs, itemsOf(outputs)))
    if (slot < 0)
      registers.symbols[~slot] = PyLong_AsLongLong(output);
    else
      registers.values[slot] = share(output);
  position = stretch->end;
  return true;
}

PyObject *raiseIfBackendFailed(PyObject *driver, PyObject *result) {
  if (!result) return nullptr;
  Object kept = Object::steal(result);
  own(PyObject_CallMethodNoArgs(driver, SOT_NAME("raise_failure")));
  return kept.release();
}

} // namespace sot
