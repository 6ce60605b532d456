#include "opcode/segment/guard.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/objects.h"
#include "opcode/segment/finalisers.h"

#include <llvm/ADT/SmallPtrSet.h>

#include <bit>

namespace sot {

namespace {

template <typename T> bool samePointee(const T *first, const T *second) {
  return first && second ? *first == *second : first == second;
}

bool sameBits(double first, double second) {
  return std::bit_cast<uint64_t>(first) == std::bit_cast<uint64_t>(second);
}

bool isFunctionOf(PyObject *value, const Operands &parts, const Registers &registers) {
  return PyFunction_Check(value) && PyFunction_GET_CODE(value) == parts[0].object &&
         PyFunction_GET_GLOBALS(value) == peek(parts[1], registers);
}

bool isMethodOf(PyObject *value, PyObject *descriptor) {
  return PyCFunction_Check(value) &&
         reinterpret_cast<PyCFunctionObject *>(value)->m_ml ==
             reinterpret_cast<PyMethodDescrObject *>(descriptor)->d_method;
}

bool areDistinct(const Operands &operands, const Registers &registers) {
  // Kept for its memory. No Python runs here, so the GIL guards it.
  static auto &seen = *new llvm::SmallPtrSet<PyObject *, 16>;
  seen.clear();
  return llvm::all_of(operands, [&](const Operand &operand) {
    return seen.insert(peek(operand, registers)).second;
  });
}

bool goesUnnoticed(const Operands &dropped, const EntryState &entry, const Registers &registers) {
  auto valueOf = [&](const Operand &operand) {
    return operand.kind == Operand::Kept ? entry.slot(operand.index) : peek(operand, registers);
  };
  // Counting references takes longer, and most of these are plain tensors.
  if (llvm::all_of(dropped, [&](const Operand &operand) { return isInert(valueOf(operand)); }))
    return true;
  TrialDeletion trial(registers.values);
  for (const Operand &operand : dropped) trial.drop(valueOf(operand));
  return !trial.isNoticed();
}

/// Whether a dict's keys are the tuple that a guard expects, found without making one.
bool hasKeys(PyObject *dict, Objects keys) {
  if (PyDict_GET_SIZE(dict) != std::ssize(keys)) return false;
  Py_ssize_t position = 0;
  return llvm::all_of(keys, [&](PyObject *expected) {
    PyObject *key = nullptr;
    return PyDict_Next(dict, &position, &key, nullptr) && sameConstant(share(key), expected);
  });
}

/// An ordinary exception means that the value is not there. An interrupt must reach the user.
Object orAbsent(Object result) {
  if (result || !PyErr_Occurred()) return result;
  if (isInterruption()) throw PythonError{};
  PyErr_Clear();
  return {};
}

PyObject *elementAt(PyObject *sequence, std::optional<int64_t> index) {
  if (!index) return nullptr;
  const int64_t position = *index < 0 ? *index + Py_SIZE(sequence) : *index;
  return position >= 0 && position < Py_SIZE(sequence) ? itemsOf(sequence)[position] : nullptr;
}

/// Most of a model's guards look into dicts that never change.
[[gnu::always_inline]] inline Object itemOf(PyObject *dict, const Guard &guard) {
  const uint64_t version = versionOfDict(dict);
  if (version != 0 && version == guard.latestVersion) return share(guard.latest);
  Object item = orAbsent(share(PyDict_GetItemWithError(dict, guard.key)));
  // The equality of other keys may be written in Python.
  if (version != 0 && PyUnicode_CheckExact(guard.key)) {
    guard.latest = item;
    guard.latestVersion = version;
  }
  return item;
}

[[gnu::always_inline]] inline Object read(const Guard &guard, const EntryState &entry,
                                          const Registers &registers) {
  if (guard.read == Guard::Slot) return share(entry.slot(guard.holder.index));
  if (guard.read == Guard::Function) return share(entry.function);
  if (guard.read == Guard::Scope) return share(entry.scope(guard.holder.index));
  if (guard.read == Guard::Call)
    return orAbsent(tryCallWith(guard.key, *guard.holder.items,
                                guard.argument ? guard.argument->object : nullptr, registers));
  PyObject *holder = peek(guard.holder, registers);
  switch (guard.read) {
  case Guard::Item:
    if (guard.key) return itemOf(holder, guard);
    return orAbsent(share(PyDict_GetItemWithError(holder, evaluate(*guard.argument, registers))));
  case Guard::Element:
    return share(elementAt(holder, guard.argument->size->evaluate(registers.symbols)));
  case Guard::Length: return integer(containerLength(holder));
  case Guard::Keys: return keysOf(holder);
  case Guard::ClassAttribute: return share(_PyType_Lookup(asType(holder), guard.key));
  case Guard::Bases: return share(asType(holder)->tp_mro);
  case Guard::InstanceDict: return attributesOf(holder);
  case Guard::OwnAttribute: {
    PyObject *dict = existingInstanceDict(holder);
    return share(dict ? dictItem(dict, guard.key) : nullptr);
  }
  case Guard::Cell: return share(PyCell_GET(holder));
  case Guard::Referent: return share(referent(holder, &PyDict_Type));
  case Guard::Descriptor:
    return orAbsent(
        Object::steal(Py_TYPE(guard.key)->tp_descr_get(guard.key, holder, typeOf(holder))));
  default: return share(holder);
  }
}

/// As `ValueCheck::metBy`, with the commonest cases in line.
[[gnu::always_inline]] inline bool meets(const ValueCheck &expected, Object value,
                                         Registers &registers) {
  if (!value) return expected.kind == ValueCheck::Absent;
  if (expected.kind == ValueCheck::Type && expected.target >= 0) {
    const bool fits = typeOf(value) == expected.operand.object;
    registers.values[expected.target] = std::move(value);
    return fits;
  }
  const bool isConstant =
      expected.kind == ValueCheck::Identical || expected.kind == ValueCheck::Equal;
  return (isConstant && expected.target < 0 && value == expected.operand.object) ||
         expected.metBy(value, registers);
}

void prefetchLines(const void *start, size_t lines) {
  constexpr size_t lineBytes = 64;
  for (size_t line = 0; start && line < lines; ++line)
    __builtin_prefetch(static_cast<const char *>(start) + line * lineBytes);
}

/// A model's weights flush the caches between two calls, and each guard would wait for memory
/// several times. But it mostly finds what it found before.
void prefetchAfter(llvm::ArrayRef<Guard> guards, size_t index) {
  constexpr size_t lead = 8, bodyLines = 4;
  if (index + 3 * lead >= guards.size()) return;
  prefetchLines(&guards[index + 3 * lead], 2);
  const Guard &ahead = guards[index + lead];
  prefetchLines(ahead.latest, 1);
  prefetchLines(ahead.latestBody, bodyLines);
  prefetchLines(ahead.expected.layout, bodyLines);
}

void noteAddresses(const Guard &guard, PyObject *value) {
  if (value == guard.latest || guard.latestVersion != 0) return;
  guard.latest = value;
  guard.latestBody = nullptr;
  if (!value) return;
  // A tensor's object begins with a pointer to the framework's own.
  if (!PyDict_Check(value))
    guard.latestBody = isTensor(value) ? *reinterpret_cast<void **>(value + 1) : nullptr;
  else if (versionOfDict(value) == 0)
    guard.latestBody = reinterpret_cast<PyDictObject *>(value)->ma_keys;
}

} // namespace

bool sameConstant(PyObject *first, PyObject *second) {
  if (first == second) return true;
  if (Py_TYPE(first) != Py_TYPE(second)) return false;
  if (PyFloat_CheckExact(first))
    return sameBits(PyFloat_AS_DOUBLE(first), PyFloat_AS_DOUBLE(second));
  if (PyComplex_CheckExact(first))
    return sameBits(PyComplex_RealAsDouble(first), PyComplex_RealAsDouble(second)) &&
           sameBits(PyComplex_ImagAsDouble(first), PyComplex_ImagAsDouble(second));
  if (PyTuple_Check(first))
    return std::ranges::equal(itemsOf(first), itemsOf(second), sameConstant);
  if (PyRange_Check(first))
    return llvm::all_of(std::array{SOT_NAME("start"), SOT_NAME("stop"), SOT_NAME("step")},
                        [&](PyObject *name) {
                          return sameConstant(attribute(first, name), attribute(second, name));
                        });
  // Other objects may define equality in Python; they stand in tuples of keys, by identity.
  const bool isValue = PyLong_CheckExact(first) || PyUnicode_CheckExact(first) ||
                       PyBytes_CheckExact(first) || PyCFunction_Check(first) ||
                       roleOf(Py_TYPE(first)) == TypeRole::Value;
  if (!isValue || isAnnotatedDType(first) || isAnnotatedDType(second)) return false;
  const int equal = PyObject_RichCompareBool(first, second, Py_EQ);
  if (equal < 0) PyErr_Clear();
  return equal > 0;
}

bool ValueCheck::operator==(const ValueCheck &other) const {
  const bool sameOperand = kind == Equal && other.kind == Equal
                               ? sameConstant(operand.object, other.operand.object)
                               : operand == other.operand;
  return kind == other.kind && target == other.target && sameOperand &&
         samePointee(extent, other.extent) && samePointee(layout, other.layout) &&
         samePointee(items, other.items);
}

bool Guard::operator==(const Guard &other) const {
  return read == other.read && holder == other.holder && key == other.key &&
         samePointee(argument, other.argument) && samePointee(condition, other.condition) &&
         expected == other.expected;
}

bool ValueCheck::metBy(PyObject *value, Registers &registers) const {
  if (!value) return kind == Absent;
  if (target >= 0) registers.values[target] = share(value);
  switch (kind) {
  case Absent: return false;
  case Identical: return value == peek(operand, registers);
  case Equal: return sameConstant(value, operand.object);
  case Type: return typeOf(value) == operand.object;
  case Integer: {
    int overflow = 0;
    return PyLong_CheckExact(value) &&
           extent->accepts(PyLong_AsLongLongAndOverflow(value, &overflow), registers.symbols) &&
           !overflow;
  }
  case Tensor: {
    TensorView view;
    return layout->accepts(value, view, registers.symbols);
  }
  case Function: return isFunctionOf(value, *operand.items, registers);
  case Method: return isMethodOf(value, operand.object);
  case Sequence: {
    if (typeOf(value) != operand.object || itemsOf(value).size() != items->size()) return false;
    bool met = true;
    for (auto [expected, item] : llvm::zip(*items, itemsOf(value)))
      met &= expected.metBy(item, registers);
    return met;
  }
  }
  return false;
}

void ValueCheck::take(PyObject *value, Registers &registers) const {
  const bool hasItems =
      kind == Sequence && typeOf(value) == operand.object && itemsOf(value).size() == items->size();
  if (!hasItems && (kind != Tensor || layout->bindsSymbols())) {
    metBy(value, registers);
    return;
  }
  if (target >= 0) registers.values[target] = share(value);
  if (hasItems)
    for (auto [expected, item] : llvm::zip(*items, itemsOf(value))) expected.take(item, registers);
}

void ValueCheck::forEachLeaf(llvm::function_ref<void(const ValueCheck &)> visit) const {
  if (!items) return visit(*this);
  for (const ValueCheck &item : *items) item.forEachLeaf(visit);
}

Py_ssize_t containerLength(PyObject *container) {
  if (PyDict_Check(container)) return PyDict_GET_SIZE(container);
  return PyList_Check(container) || PyTuple_Check(container) ? Py_SIZE(container)
                                                             : PySet_GET_SIZE(container);
}

Object readFor(const Guard &guard, const EntryState &entry, const Registers &registers) {
  return read(guard, entry, registers);
}

size_t checkGuards(llvm::ArrayRef<Guard> guards, size_t first, const EntryState &entry,
                   Registers &registers) {
  constexpr size_t manyGuards = 512;
  const bool prefetches = guards.size() >= manyGuards;
  for (size_t index = first; index < guards.size(); ++index) {
    const Guard &guard = guards[index];
    if (prefetches) prefetchAfter(guards, index);
    bool holds = false;
    switch (guard.read) {
    case Guard::Condition: holds = guard.condition->holds(registers.symbols); break;
    case Guard::Distinct: holds = areDistinct(*guard.holder.items, registers); break;
    case Guard::Unnoticed: holds = goesUnnoticed(*guard.holder.items, entry, registers); break;
    case Guard::Depth: holds = recursionRemaining() > static_cast<int>(guard.holder.index); break;
    case Guard::Keys:
      if (PyObject *holder = peek(guard.holder, registers);
          PyDict_CheckExact(holder) && guard.expected.kind == ValueCheck::Equal) {
        holds = hasKeys(holder, itemsOf(guard.expected.operand.object));
        break;
      }
      [[fallthrough]];
    default: {
      Object value = read(guard, entry, registers);
      if (prefetches) noteAddresses(guard, value);
      holds = meets(guard.expected, std::move(value), registers);
    }
    }
    if (!holds) return index;
  }
  return guards.size();
}

} // namespace sot
