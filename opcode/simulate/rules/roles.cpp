// Most C callables on containers only move their arguments about. Each argument is made safe as
// its role says, after which the real callable does the work.
#include "opcode/simulate/rules/rules.h"

#include "opcode/record/kinds.h"
#include "opcode/segment/finalisers.h"

namespace sot {

namespace {

using namespace argument_roles;

template <Role Kind> Object perform(PyObject *target, Arguments arguments) {
  auto *simulator = dynamic_cast<Simulator *>(currentListener());
  if (!simulator) return callObject(target, arguments);
  if (Kind == Called) return simulator->call(target, arguments);
  if (Kind == Predicate) return boolean(simulator->truth(simulator->call(target, arguments)));
  Object iterator = simulator->iterate(arguments[0]);
  simulator->control.require(!simulator->heap().find(iterator) &&
                                 !isPythonClass(Py_TYPE(iterator.get())),
                             "chaining", iterator);
  return iterator;
}

/// C code such as `map` calls what it is given behind the simulator's back. A trampoline leads such
/// calls through the simulator while a recording is on, and changes nothing otherwise.
template <Role Kind> Object trampolineTo(PyObject *callable) {
  auto *entry = +[](PyObject *target, PyObject *const *values, Py_ssize_t count) {
    return catchForPython([&] {
      return perform<Kind>(target, vectorcallArguments(values, count, nullptr)).release();
    });
  };
  static PyMethodDef definition{trampolineName,
                                reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(entry)),
                                METH_FASTCALL, nullptr};
  return own(PyCFunction_New(&definition, callable));
}

/// The pairs of `dict(pairs)`, each as a list of its own.
Object pairsOf(Simulator &simulator, PyObject *iterable) {
  Object pairs = simulator.drain(iterable);
  for (Py_ssize_t index = 0; index < Py_SIZE(pairs.get()); ++index) {
    if (!isIterable(itemsOf(pairs)[index])) continue;
    Object pair = simulator.drain(itemsOf(pairs)[index]);
    if (Py_SIZE(pair.get()) > 0) simulator.requireDeep(itemsOf(pair)[0], Look::Key, "hashing");
    check(PyList_SetItem(pairs, index, pair.release()));
  }
  return pairs;
}

/// Runs whatever Python code the argument stands for, and gives what the callable gets instead.
Object convertByRole(Simulator &simulator, Role role, PyObject *value) {
  if (!simulator.recording()) return share(value);
  switch (role) {
  case Called: return value == Py_None ? none() : trampolineTo<Called>(value);
  case Predicate:
    return trampolineTo<Predicate>(value == Py_None ? SOT_IMPORT("_operator", "truth") : value);
  case Chained: return trampolineTo<Chained>(value);
  case Mapping:
    if (PyDict_Check(value) || simulator.special(value, SOT_NAME("keys")))
      return simulator.dictOf(value);
    return isIterable(value) ? pairsOf(simulator, value) : share(value);
  case Keys:
    if (PyAnySet_CheckExact(value) || PyDict_CheckExact(value)) return share(value);
    [[fallthrough]];
  case Drained:
    return isIterable(value) && !PyTuple_CheckExact(value) ? simulator.drain(value) : share(value);
  case Iterated: return isIterable(value) ? simulator.iterate(value) : share(value);
  default: return share(value);
  }
}

bool announce(Heap &heap, Role role, PyObject *value, PyObject *receiver) {
  switch (role) {
  case Read:
    // The result may be a view or an iterator.
    heap.noteIteration(value);
    [[fallthrough]];
  case Mutated: return isDictView(value) ? !heap.find(value) : heap.guardItems(value);
  case Drained: return !isContainer(value) || heap.guardItems(value);
  case Inspected: return heap.guardDeep(value, Look::Text);
  case Key: return heap.guardDeep(value, Look::Key);
  case Keys:
    return PyDict_CheckExact(value)
               ? heap.guardItems(value) && heap.guardDeep(keysOf(value), Look::Key)
               : heap.guardDeep(value, Look::Key);
  case Compared:
    return heap.guardDeep(value, Look::Compare) && heap.guardDeep(receiver, Look::Compare);
  case Iterated:
    return !PyIter_Check(value) || (!heap.find(value) && !isPythonClass(Py_TYPE(value)));
  default: return true;
  }
}

bool mayDropSeveral(const Call &call) {
  const PyObject *name = PyDescr_NAME(call.callable);
  return name == SOT_NAME("clear") || name == SOT_NAME("update") || name == SOT_NAME("__init__") ||
         (call.size() > 1 && PySlice_Check(call[1]));
}

bool holdsSeveralFragile(const Tracked *container) {
  return container && llvm::count_if(container->initial, mayBeNoticed) > 1;
}

} // namespace

Object applyRoles(const Call &call, const Rule &rule) {
  Simulator &simulator = call.simulator;
  const llvm::ArrayRef<Role> roles = rule.roles;
  const size_t positional = call.arguments.positionalCount();
  if (positional > roles.size() && !rule.repeatsLast) return call.unknown();
  auto roleAt = [&](size_t index) {
    if (index >= positional) return rule.storesKeywords ? Stored : Inspected;
    return roles[std::min(index, roles.size() - 1)];
  };

  OwnedList values;
  for (auto [index, value] : llvm::enumerate(call.arguments.values))
    values.add(convertByRole(simulator, roleAt(index), value));
  for (auto [index, value] : llvm::enumerate(Objects(values)))
    if (simulator.recording() && !announce(call.heap(), roleAt(index), value, values[0]))
      return simulator.callUnknown(call.callable, {values, call.arguments.names});
  // Only the real call runs several finalisers in the right order.
  if (simulator.recording() && roles.front() == Mutated && mayDropSeveral(call) &&
      holdsSeveralFragile(call.heap().find(values[0])))
    simulator.control.breakQuietly();
  if (simulator.recording() && roles.front() == Mutated) {
    simulator.control.require(call.heap().markChanged(values[0]), "changing", values[0]);
    simulator.advance();
  }
  Object result = simulator.callNative(call.callable, {values, call.arguments.names});
  const bool isNew = PyIter_Check(result)
                         ? PyType_Check(call.callable)
                         : PyAnySet_Check(result.get()) && Py_REFCNT(result.get()) == 1;
  return isNew ? simulator.control.made(result) : result;
}

} // namespace sot
