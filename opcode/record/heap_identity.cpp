// What a recording assumes about which object a value is, beyond its type and its contents.
#include "opcode/record/heap.h"

#include "opcode/record/kinds.h"

#include <cmath>

namespace sot {

namespace {

/// Whether CPython has one object for this value.
bool isCanonical(PyObject *value) {
  if (PyLong_CheckExact(value))
    return Scalars::canBeSymbolic(value) &&
           integer(PyLong_AsLongLong(value)) == integer(PyLong_AsLongLong(value));
  if (PyUnicode_CheckExact(value)) return PyUnicode_GET_LENGTH(value) == 0;
  return isUnique(value) || (PyTuple_CheckExact(value) && Py_SIZE(value) == 0);
}

/// Gives what `id` does, and raises no audit event.
PyObject *addressFunction() {
  static PyMethodDef definition{
      "id", [](PyObject *, PyObject *object) { return PyLong_FromVoidPtr(object); }, METH_O,
      nullptr};
  static PyObject *const function = own(PyCFunction_New(&definition, nullptr)).release();
  return function;
}

} // namespace

void Heap::guardIdentity(PyObject *object) {
  if (!find(object) && isConstant(object)) return;
  Tracked *tracked = find(object);
  if (!tracked) {
    admitObject({.holder = trace.constant(object)}, object, reinterpret_cast<uintptr_t>(object),
                false);
    tracked = find(object);
  } else if (tracked->operand.kind != Operand::Constant) {
    trace.addGuard(
        {.holder = tracked->operand, .expected = trace.expect(ValueCheck::Identical, object)});
  }
  if (isTensor(object)) return;
  tracked->operand = trace.constant(object);
  if (!isUnique(object) && allowsWeakReferences(Py_TYPE(object))) trace.pool().borrow(object);
}

void Heap::guardAddress(PyObject *object) {
  Tracked *tracked = liveIn(object);
  if (!tracked || tracked->operand.kind == Operand::Constant) return;
  // NumPy and PyTorch refuse some changes to a tensor that has a weak reference.
  if (allowsWeakReferences(Py_TYPE(object)) && !isTensor(object)) return guardIdentity(object);
  if (std::exchange(tracked->addressGuarded, true)) return;
  trace.addGuard(trace.call(addressFunction(), {tracked->operand}, nullptr,
                            trace.expect(ValueCheck::Equal, own(PyLong_FromVoidPtr(object)))));
}

void Heap::guardHash(PyObject *key) {
  if (!PyTuple_Check(key) && !PyAnySet_Check(key)) return guardAddress(key);
  for (const Object parts = PyTuple_Check(key) ? share(key) : keysOf(key);
       PyObject * part : itemsOf(parts))
    guardHash(part);
}

Operands Heap::sourcesOf(PyObject *value) {
  Operands sources;
  for (const size_t guard : admissions.lookup(value)) sources.push_back(trace.targetOf(guard));
  return sources;
}

PyObject *Heap::originalOf(PyObject *value) const {
  const Tracked *tracked = index.lookup(value);
  return tracked ? tracked->object.get() : scalars.concrete(value);
}

void Heap::guardValueIdentity(PyObject *value) {
  for (const Operand &source : sourcesOf(value))
    trace.addGuard(
        {.holder = source, .expected = trace.expect(ValueCheck::Identical, originalOf(value))});
  admissions.erase(value);
}

void Heap::noteIdOfValue(PyObject *value) {
  if (!admissions.contains(value) || isCanonical(value)) return;
  for (PyObject *other : valuesWithId)
    if (sameConstant(other, value)) return void(identicalValues(other, value));
  valuesWithId.push_back(share(value));
}

void Heap::guardIdentityIfNaN(PyObject *value) {
  if (PyFloat_CheckExact(value) && std::isnan(PyFloat_AS_DOUBLE(value))) guardValueIdentity(value);
}

std::optional<Operand> Heap::sourceOfConstant(PyObject *value) {
  const auto found = admissions.find(value);
  if (found == admissions.end() || isCanonical(value) ||
      (PyUnicode_CheckExact(value) && PyUnicode_CHECK_INTERNED(value)))
    return std::nullopt;
  if (found->second.size() == 1) return trace.targetOf(found->second.front());
  guardIdentityIfNaN(value);
  return std::nullopt;
}

/// Guards on values let equal objects through, so `is` needs more.
bool Heap::identicalValues(PyObject *first, PyObject *second) {
  if (first == second && (scalars.find(first) || find(first))) return true;
  for (PyObject *value : {first, second}) specializeInside(value);
  if (!sameConstant(first, second)) return false;
  if (isCanonical(first)) return true;
  if (originalOf(first) == originalOf(second)) {
    for (PyObject *value : {first, second}) guardValueIdentity(value);
    return true;
  }
  // Either may also be a constant of the code.
  Operands left = sourcesOf(first), right = sourcesOf(second);
  left.push_back(trace.constant(originalOf(first)));
  right.push_back(trace.constant(originalOf(second)));
  for (const Operand &one : left)
    for (const Operand &other : right)
      if (one.kind == Operand::Register || other.kind == Operand::Register)
        trace.addGuard({Guard::Distinct, trace.group(Operand::Tuple, {one, other})});
  return false;
}

bool Heap::identical(PyObject *first, PyObject *second) {
  if (Py_TYPE(first) != Py_TYPE(second)) return false;
  if ((isAtom(first) && !isLongText(first)) ||
      (PyTuple_CheckExact(first) && isConstantTuple(first) && isConstantTuple(second)))
    return identicalValues(first, second);
  if (llvm::is_contained(sharedResults, first) || llvm::is_contained(sharedResults, second))
    trace.abortReason = {Category::TensorData, "the identity of a NumPy bool is its value"};
  if (first != second && index.lookup(first) && index.lookup(second))
    index.lookup(first)->distinct = index.lookup(second)->distinct = true;
  return first == second;
}

} // namespace sot
