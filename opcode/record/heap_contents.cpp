// Guarding whole values, so that C code may work on them.
#include "opcode/record/heap.h"

#include "opcode/record/kinds.h"

namespace sot {

namespace {

/// Guarding a bigger container would cost more than running the step in Python.
constexpr Py_ssize_t mostItems = 4096;
constexpr int deepestValue = 32;

bool isInherited(PyTypeObject *type, PyObject *name) {
  PyObject *method = _PyType_Lookup(type, name);
  return !method || !PyFunction_Check(method);
}

/// Whether a dict can hold the key without running code whose result may change.
bool isPlainKey(PyObject *key) {
  if (nestsTooMuch(key) || (PyTuple_Check(key) && !llvm::all_of(itemsOf(key), isPlainKey)))
    return false;
  PyObject *hash = _PyType_Lookup(Py_TYPE(key), SOT_NAME("__hash__"));
  return isIdentityHash(hash) ||
         (!PyFunction_Check(hash) && isInherited(Py_TYPE(key), SOT_NAME("__eq__")));
}

/// Whether a dict tells this key from all other objects, and looks no further.
bool isIdentityKey(PyObject *key) {
  PyTypeObject *type = Py_TYPE(key), *base = nativeBase(type);
  if (base == &PyLong_Type || base == &PyUnicode_Type || base == &PyFloat_Type) return false;
  return isIdentityHash(_PyType_Lookup(type, SOT_NAME("__hash__"))) ||
         (type->tp_hash == PyBaseObject_Type.tp_hash &&
          (!type->tp_richcompare || type->tp_richcompare == PyBaseObject_Type.tp_richcompare));
}

} // namespace

Object Tracked::committedContents() const {
  PyObject *real = object;
  const auto uncommitted = static_cast<size_t>(growth() - committedGrowth);
  if (PyList_Check(real)) return makeList(itemsOf(real).drop_back(uncommitted));
  if (!PyDict_Check(real)) return {};
  Object copy = own(PyDict_New());
  for (const Object keys = keysOf(real); PyObject * key : itemsOf(keys).drop_back(uncommitted))
    storeDictItem(copy, key,
                  pending && dictItem(pending, key) ? Heap::absent() : dictItem(real, key));
  return copy;
}

bool Heap::guardItems(PyObject *container) {
  Tracked *tracked = find(container);
  if (!tracked) return true;
  if (!isPlainContainer(container)) return false;
  if (tracked->itemsGuarded) {
    noteContentsRead(*tracked);
    return true;
  }
  if (PyTuple_Check(container))
    return trace.refuse("the limit for a tuple is 1,024 items, nested 32 deep");
  if (containerLength(container) > mostItems)
    return trace.refuse("the limit for a container is 4,096 items");
  const Py_ssize_t length = lengthAtStart(*tracked);
  if (trace.abandonment) return true;
  if (!(PyList_Check(container) ? guardListItems(*tracked) : guardKeys(*tracked))) return false;
  if (tracked->committedBy != restart) noteLengthRead(*tracked, length);
  tracked->itemsGuarded = true;
  tracked->original = tracked->committedContents();
  if (tracked->original) tracked->latest = contentsOf(container);
  tracked->rewritten = tracked->isUncommitted;
  noteContentsRead(*tracked);
  tracked->appended.clear();
  tracked->committedAppends = tracked->committedGrowth = 0;
  tracked->known = tracked->written = tracked->pending = tracked->added = {};
  return true;
}

bool Heap::guardListItems(Tracked &list) {
  PyObject *real = list.object;
  const Py_ssize_t count = Py_SIZE(real) - std::ssize(list.appended);
  readFrom(list, Guard::Length, nullptr, integer(count), false);
  for (Py_ssize_t position = 0; position < count; ++position) {
    Object item = readElement(list, position, itemsOf(real)[position], true);
    if (index.contains(item)) list.initial.push_back(item);
    // A symbolic scalar replaces the equal one, so that whatever C code moves is known.
    check(PyList_SetItem(real, position, item.release()));
  }
  return true;
}

void Heap::concretize(std::vector<Object> &symbolics) {
  auto original = [&](PyObject *value) {
    if (value && originalOf(value) != value) symbolics.push_back(share(value));
    return value ? originalOf(value) : nullptr;
  };
  for (const Tracked &tracked : objects) {
    PyObject *real = tracked.object, *key = nullptr, *value = nullptr;
    if (!tracked.original && !tracked.changed) continue;
    if (tracked.isFields) {
      for (Py_ssize_t position = 0; PyDict_Next(tracked.written, &position, &key, &value);)
        if (PyObject *concrete = original(value); concrete != value && valueOf(key, real) == value)
          Py_TYPE(key)->tp_descr_set(key, real, concrete);
    } else if (PyCell_Check(real)) {
      PyCell_Set(real, original(PyCell_GET(real)));
    } else if (PyList_Check(real)) {
      const Py_ssize_t first = tracked.original ? 0 : Py_SIZE(real) - tracked.growth();
      for (Py_ssize_t position = std::max<Py_ssize_t>(first, 0); position < Py_SIZE(real);
           ++position)
        PyList_SetItem(real, position, Py_NewRef(original(itemsOf(real)[position])));
    } else {
      PyObject *entries = tracked.original ? real : tracked.written.get();
      for (Py_ssize_t position = 0; PyDict_Next(entries, &position, &key, &value);)
        if (PyObject *concrete = original(value); concrete != value && dictItem(real, key) == value)
          PyDict_SetItem(real, key, concrete);
    }
  }
}

void Heap::guardKey(PyObject *key) {
  if (PyTuple_Check(key) && isPlainContainer(key) && guardItems(key))
    for (PyObject *part : itemsOf(key)) guardKey(part);
  else if (Tracked *tracked = find(key); tracked && isIdentityKey(key))
    tracked->distinct = true;
  else
    guardIdentity(key);
}

/// Keys that are objects go into registers, so that the guards do not keep them alive.
void Heap::readKeys(Tracked &container, Objects keys) {
  const Object all = makeTuple(keys);
  Guard guard{.read = Guard::Keys, .holder = container.operand};
  auto isFixed = [](PyObject *key) { return isUnique(key) || isAtom(key) || isConstantTuple(key); };
  if (llvm::all_of(keys, isFixed)) {
    guard.expected = trace.expect(ValueCheck::Equal, all);
    return trace.addGuard(guard);
  }
  readFrom(container, Guard::Length, nullptr, integer(std::ssize(keys)), false);
  Tracked tuple{all, trace.newRegister(Phase::Guards),
                llvm::hash_combine(container.place, Guard::Keys)};
  guard.expected = trace.expect(ValueCheck::Type, typeOf(all), tuple.operand);
  trace.addGuard(guard);
  for (auto [position, key] : llvm::enumerate(keys))
    readElement(tuple, static_cast<int64_t>(position), key, false);
}

bool Heap::guardKeys(Tracked &container) {
  PyObject *real = container.object;
  const Object present = keysOf(real);
  if (!llvm::all_of(itemsOf(present), isPlainKey)) return false;
  if (!PyDict_Check(real)) container.members = present;
  const Objects keys = itemsOf(present).drop_back(container.growth());
  if (keys.empty())
    readFrom(container, Guard::Length, nullptr, integer(0), false);
  else
    readKeys(container, keys);
  for (PyObject *key : keys) {
    guardKey(key);
    if (!PyDict_Check(real)) continue;
    const Object value = knownItem(container, key);
    if (value != dictItem(real, key)) check(PyDict_SetItem(real, key, value));
    if (index.contains(key)) container.initial.push_back(key);
    if (index.contains(value) && !(container.written && dictItem(container.written, key)))
      container.initial.push_back(value);
  }
  return true;
}

void Heap::specializeInside(PyObject *value) {
  if (PySlice_Check(value))
    guardDeep(value, Look::Compare);
  else if (!PyTuple_Check(value) && !PyList_Check(value))
    scalars.specialize(value);
  else
    for (PyObject *item : itemsOf(value)) specializeInside(item);
}

bool Heap::guardByIdentity(PyObject *value, Look look) {
  PyTypeObject *type = Py_TYPE(value), *base = nativeBase(type);
  const bool holdsAtom = base == &PyLong_Type || base == &PyUnicode_Type || base == &PyFloat_Type;
  auto inherited = [&](PyObject *name) {
    return classAttribute(type, name) == _PyType_Lookup(base, name);
  };
  if (look == Look::Text) {
    // Such as a member of an IntEnum. If C code calls one of its Python methods, that is a break.
    if (!holdsAtom) return false;
  } else {
    const bool identityKey =
        look == Look::Key && isIdentityHash(classAttribute(type, SOT_NAME("__hash__")));
    const bool plainEquality =
        inherited(SOT_NAME("__eq__")) &&
        (holdsAtom || base->tp_richcompare == PyBaseObject_Type.tp_richcompare ||
         !base->tp_richcompare);
    if (!identityKey && (!plainEquality || (look == Look::Key && !inherited(SOT_NAME("__hash__")))))
      return false;
  }
  Tracked *tracked = liveIn(value);
  if (!tracked) return true;
  if (!holdsAtom && (look == Look::Compare || isIdentityKey(value)))
    tracked->distinct = true;
  else
    guardIdentity(value);
  return true;
}

bool Heap::guardDeep(PyObject *value, Look look, int depth) {
  scalars.specialize(value);
  if (virtualIds.contains(value)) return look != Look::Text;
  // Containers take an object for equal to itself.
  if (look == Look::Key || (look == Look::Compare && depth > 0)) guardIdentityIfNaN(value);
  if (!find(value) && isAtom(value)) return true;
  if (isLongText(value)) return trace.refuse("the limit for a string is 16,384 characters");
  if (isUnique(value)) {
    if (look == Look::Text && PyType_Check(value)) {
      for (PyObject *name : {SOT_NAME("__module__"), SOT_NAME("__qualname__")})
        descriptor(dictItem(classDict(&PyType_Type), name), value, false);
      return isInherited(Py_TYPE(value), SOT_NAME("__repr__"));
    }
    if (look == Look::Text) return !PyModule_Check(value) && !PyFunction_Check(value);
    return isInherited(Py_TYPE(value), SOT_NAME("__eq__")) &&
           isInherited(Py_TYPE(value), SOT_NAME("__hash__"));
  }
  if (depth > deepestValue) return trace.refuse("the limit for a value is 32 levels of nesting");
  auto all = [&](Objects parts, Look partLook) {
    return llvm::all_of(parts,
                        [&](PyObject *part) { return guardDeep(part, partLook, depth + 1); });
  };
  if (PySlice_Check(value)) return all(partsOfSlice(value), look);
  if (isDictView(value)) return !find(value) && all(itemsOf(own(PySequence_Tuple(value))), look);
  if (!isContainer(value)) return guardByIdentity(value, look);

  PyTypeObject *type = Py_TYPE(value);
  for (PyObject *name :
       {SOT_NAME("__eq__"), SOT_NAME("__hash__"), SOT_NAME("__lt__"), SOT_NAME("__iter__"),
        look == Look::Text ? SOT_NAME("__repr__") : SOT_NAME("__len__")})
    if (Object method = classAttribute(type, name); method && PyFunction_Check(method.get()))
      return false;
  if (!guardItems(value)) return false;
  if (look == Look::Text && PyAnySet_Check(value)) guardHash(value);
  if (PyTuple_Check(value) || PyList_Check(value)) return all(itemsOf(value), look);
  return all(itemsOf(keysOf(value)), look == Look::Text ? look : Look::Key) &&
         (!PyDict_Check(value) || all(itemsOf(own(PyDict_Values(value))), look));
}

} // namespace sot
