// Lets a callable backend run partitions of a segment's steps. `sot/_program/backend.py` decides.
#include "opcode/cpython/hook.h"
#include "opcode/segment/to_python.h"

namespace sot {

namespace {

std::vector<int64_t> integersOf(PyObject *list) {
  std::vector<int64_t> values;
  for (PyObject *item : itemsOf(list)) values.push_back(PyLong_AsLongLong(item));
  return values;
}

class CallableBackend final : public ExternalBackend {
public:
  explicit CallableBackend(PyObject *driver) : driver(driver) {}

  bool run(Segment &segment, size_t &position, Registers &registers) override {
    Unobserved unobserved;
    if (!planned) plan(segment);
    const auto partition = std::ranges::lower_bound(partitions, position, {}, &Partition::begin);
    if (partition == partitions.end() || partition->begin != position) return false;

    OwnedList inputs;
    for (int64_t slot : partition->inputs)
      inputs.add(slot < 0 ? integer(registers.symbols[~slot]) : registers.values[slot]);
    const Object outputs = Object::steal(tryCall(partition->runner, {inputs}));
    if (!outputs || outputs == Py_None) return false;
    for (auto [slot, output] : llvm::zip(partition->outputs, itemsOf(outputs)))
      if (slot < 0)
        registers.symbols[~slot] = PyLong_AsLongLong(output);
      else
        registers.values[slot] = share(output);
    position = partition->end;
    return true;
  }

private:
  /// A register, or the complement of a symbol's number.
  using Slots = std::vector<int64_t>;
  struct Partition {
    size_t begin = 0, end = 0;
    PyObject *runner = nullptr;
    Slots inputs, outputs;
  };

  void plan(Segment &segment) {
    // Other threads may replay the segment meanwhile, step by step.
    planned = true;
    const Object rows = Object::steal(
        PyObject_CallMethodOneArg(driver, SOT_NAME("plan"), snapshotOf(segment).get()));
    planned = rows != nullptr;
    if (!rows) return;
    for (PyObject *row : itemsOf(rows)) {
      const Objects fields = itemsOf(row);
      partitions.push_back({PyLong_AsSize_t(fields[0]), PyLong_AsSize_t(fields[1]),
                            segment.pool.keep(fields[2]), integersOf(fields[3]),
                            integersOf(fields[4])});
    }
  }

  PyObject *driver;
  bool planned = false;
  std::vector<Partition> partitions;
};

[[maybe_unused]] const auto registration =
    ExternalBackend::make = [](PyObject *driver) -> std::unique_ptr<ExternalBackend> {
  return std::make_unique<CallableBackend>(driver);
};

} // namespace

} // namespace sot
