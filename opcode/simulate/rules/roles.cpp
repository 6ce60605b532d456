// Most C callables on containers only move their arguments about. A string of roles says how each
// argument is to be made safe, after which the real callable does the work.
//
//   r  a container that is read        w  a container that is changed
//   v  a value that is only moved      n  a number, string or slice that is looked at
//   k  a key that is hashed            c  a value compared with the items of the first argument
//   i  an iterable that is used up     K  an iterable of keys
//   m  a mapping or iterable of pairs  I  an iterable that is advanced later
//   f  a function that is called       p  a predicate that is called
//   *  the role before it, repeated    =  keywords are values that are moved, and not looked at
#include "opcode/simulate/rules/rules.h"

#include "opcode/record/kinds.h"
#include "opcode/segment/finalisers.h"
#include "opcode/simulate/rules/trampolines.h"
#include "opcode/simulate/stack.h"

namespace sot {

namespace {

/// The pairs of `dict(pairs)`, each as a list of its own.
Object pairsOf(Simulator &simulator, PyObject *iterable) {
  Object pairs = simulator.drain(iterable);
  for (Py_ssize_t index = 0; index < Py_SIZE(pairs.get()); ++index) {
    if (!isIterable(itemsOf(pairs)[index])) continue;
    Object pair = simulator.drain(itemsOf(pairs)[index]);
    if (Py_SIZE(pair.get()) > 0 && simulator.recording())
      simulator.control.require(simulator.heap().settle(itemsOf(pair)[0], Look::Key), "hashing",
                                itemsOf(pair)[0]);
    check(PyList_SetItem(pairs, index, pair.release()));
  }
  return pairs;
}

/// Runs whatever Python code the argument stands for, and gives what the callable gets instead.
Object convertByRole(Simulator &simulator, char role, PyObject *value) {
  if (!simulator.recording()) return share(value);
  switch (role) {
  case 'f': return value == Py_None ? none() : makeTrampoline(Callback::Call, value);
  case 'p': return makeTrampoline(Callback::Predicate, value);
  case 'm':
    if (PyDict_Check(value) || simulator.special(value, SOT_NAME("keys")))
      return simulator.dictOf(value);
    return isIterable(value) ? pairsOf(simulator, value) : share(value);
  case 'K':
    if (PyAnySet_CheckExact(value) || PyDict_CheckExact(value)) return share(value);
    [[fallthrough]];
  case 'i':
    return isIterable(value) && !PyTuple_CheckExact(value) ? simulator.drain(value) : share(value);
  case 'I': return isIterable(value) ? simulator.iterate(value) : share(value);
  default: return share(value);
  }
}

bool announce(Heap &heap, char role, PyObject *value, PyObject *receiver) {
  switch (role) {
  case 'r':
    // The result may be a view or an iterator.
    heap.noteIteration(value);
    [[fallthrough]];
  case 'w': return isDictView(value) ? !heap.find(value) : heap.adopt(value);
  case 'i': return !isContainer(value) || heap.adopt(value);
  case 'n': return heap.settle(value, Look::Text);
  case 'k': return heap.settle(value, Look::Key);
  case 'K':
    return PyDict_CheckExact(value) ? heap.adopt(value) && heap.settle(keysOf(value), Look::Key)
                                    : heap.settle(value, Look::Key);
  case 'c': return heap.settle(value, Look::Compare) && heap.settle(receiver, Look::Compare);
  case 'I': return !PyIter_Check(value) || (!heap.find(value) && !isPythonClass(Py_TYPE(value)));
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

Object applyRoles(const Call &call, llvm::StringRef roles) {
  Simulator &simulator = call.simulator;
  const bool movesKeywords = roles.consume_back("="), repeats = roles.consume_back("*");
  const size_t positional = call.arguments.positionalCount();
  if (positional > roles.size() && !repeats) return call.unknown();
  auto roleAt = [&](size_t index) {
    if (index >= positional) return movesKeywords ? 'v' : 'n';
    return roles[std::min(index, roles.size() - 1)];
  };

  OwnedList values;
  for (auto [index, value] : llvm::enumerate(call.arguments.values))
    values.add(convertByRole(simulator, roleAt(index), value));
  for (auto [index, value] : llvm::enumerate(Objects(values)))
    if (simulator.recording() && !announce(call.heap(), roleAt(index), value, values[0]))
      return simulator.callUnknown(call.callable, {values, call.arguments.names});
  // Only the real call runs several finalisers in the right order.
  if (simulator.recording() && roles.starts_with("w") && mayDropSeveral(call) &&
      holdsSeveralFragile(call.heap().find(values[0])))
    simulator.control.breakQuietly();
  if (simulator.recording() && roles.starts_with("w")) {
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
