// Iteration. A virtual C iterator is always safe to advance: it was made from wholly guarded
// containers, virtual generators and other such iterators.
#include "opcode/simulate/simulator.h"

#include "opcode/cpython/wording.h"
#include "opcode/record/kinds.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot {

/// The rows of a short NumPy array as a list; null if they must be taken one by one.
Object Simulator::rowsOf(PyObject *array, bool atOnce) {
  constexpr int64_t mostRows = 256;
  const std::optional<KnownTensor> known = recorder().tensors.use(array);
  // The elements of a vector are copies, which a write during the loop would outdate.
  if (!known || known->layout->sizes.size() < (atOnce ? 1 : 2)) return {};
  const graph::Dim count = known->layout->sizes.front().value;
  if (!count.isConstant() || count.constant() > mostRows) return {};
  recorder().trace.noteMeasured(known->operand);
  OwnedList rows;
  for (int64_t row = 0; row < count.constant(); ++row)
    rows.add(operate(Operator::GetItem, {array, integer(row)}));
  return makeList(rows);
}

Object Simulator::iterate(PyObject *iterable) {
  if (!recording()) return own(PyObject_GetIter(iterable));
  if (const Object method = pythonMethod(iterable, SOT_NAME("__iter__"))) {
    Object iterator = callMethod(method, iterable);
    if (PyIter_Check(iterator)) return iterator;
    rejectResult(iterable, SOT_NAME("__iter__"), iterator);
  }
  if (Py_IS_TYPE(iterable, &PyDictProxy_Type))
    return callMethod(special(iterable, SOT_NAME("__iter__")), iterable);
  if (isTensor(iterable))
    if (Object rows = rowsOf(iterable, false)) return control.made(own(PyObject_GetIter(rows)));
  return iterateNatively(nullptr, iterable);
}

Object Simulator::iterateNatively(PyObject *method, PyObject *iterable) {
  if (Py_TYPE(iterable)->tp_iter == PyObject_SelfIter) return share(iterable);
  scalars().specialize(iterable);
  if (PyAnySet_Check(iterable)) heap().iteratedSets.insert(iterable);
  heap().noteIteration(isDictView(iterable) ? referent(iterable, &PyDict_Type) : iterable);
  const bool isVirtual = !heap().find(iterable);
  if (PyRange_Check(iterable) && !isVirtual)
    control.breakHere({Category::ChangingLoop, "a loop's range changes between calls"});
  control.require(isContainer(iterable) ? heap().guardItems(iterable)
                                        : isVirtual && (isAtom(iterable) || isDictView(iterable) ||
                                                        !isIterable(iterable)),
                  "iterating over", iterable);
  // The order of a new set follows from its members' addresses.
  if (recording() && isVirtual && PyAnySet_Check(iterable)) heap().guardHash(iterable);
  Object iterator =
      control.made(method ? callObject(method, {iterable}) : own(PyObject_GetIter(iterable)));
  if (recording() && (PyDict_Check(iterable) || isDictView(iterable))) {
    recorder().origins[iterator].viewMethod = viewMethodOf(iterable);
    recorder().origins[iterator].dictSize =
        containerLength(PyDict_Check(iterable) ? iterable : referent(iterable, &PyDict_Type));
  }
  return iterator;
}

Object Simulator::next(PyObject *iterator) {
  control.tick();
  try {
    if (const Object method = recording() ? pythonMethod(iterator, SOT_NAME("__next__")) : Object())
      return callMethod(method, iterator);
    if (recording()) control.require(!heap().find(iterator), "advancing", iterator);
    if (recording()) heap().noteAdvance();
    advance();
    llvm::SaveAndRestore native(stack.top->inNativeCall, true);
    PyObject *item = Py_TYPE(iterator)->tp_iternext(iterator);
    return item || PyErr_Occurred() ? own(item) : Object();
  } catch (const PythonError &) {
    if (!PyErr_ExceptionMatches(PyExc_StopIteration)) throw;
    PyErr_Clear();
    return {};
  }
}

Object Simulator::drain(PyObject *iterable, Py_ssize_t limit) {
  if (recording() && isTensor(iterable) && !pythonMethod(iterable, SOT_NAME("__iter__")))
    if (Object rows = rowsOf(iterable, true)) return rows;
  // Taking the items of a plain container can be done again, so it leaves the instruction clean.
  const bool repeatable = (isContainer(iterable) || isDictView(iterable) || isAtom(iterable)) &&
                          !pythonMethod(iterable, SOT_NAME("__iter__"));
  const Object iterator = iterate(iterable);
  const uint64_t before = stack.progress;
  Object items = own(PyList_New(0));
  while (Py_SIZE(items.get()) < limit) {
    const Object item = next(iterator);
    if (repeatable) stack.progress = before;
    if (!item) break;
    check(PyList_Append(items, item));
  }
  return items;
}

Object Simulator::dictOf(PyObject *mapping) {
  // CPython reads the entries of a dict directly unless its class has an `__iter__` of its own.
  if (PyDict_Check(mapping) && special(mapping, SOT_NAME("__iter__")) ==
                                   _PyType_Lookup(&PyDict_Type, SOT_NAME("__iter__"))) {
    requireItems(mapping, "reading all of");
    return share(mapping);
  }
  Object dict = own(PyDict_New());
  const Object keys = drain(call(getAttribute(mapping, SOT_NAME("keys"))));
  for (PyObject *key : itemsOf(keys)) {
    const Object value = operate(Operator::GetItem, {mapping, key});
    requireDeep(key, Look::Key, "hashing");
    storeDictItem(dict, key, value);
  }
  return dict;
}

} // namespace sot
