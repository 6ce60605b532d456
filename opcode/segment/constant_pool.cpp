#include "opcode/segment/constant_pool.h"

#include "opcode/cpython/objects.h"
#include "opcode/tensors/framework.h"

#include <llvm/ADT/MapVector.h>

namespace sot {

namespace {

PyObject *markExpired(PyObject *token, PyObject *) {
  if (auto *expired = static_cast<bool *>(PyCapsule_GetContext(token))) *expired = true;
  Py_RETURN_NONE;
}

PyMethodDef expiry{"expire", markExpired, METH_O, nullptr};

/// Properties, descriptors and tuples allow no weak reference, yet keep their class alive. So the
/// class owns them in our place, by pool, in a slot that CPython traverses and frees but never
/// uses.
PyObject *&anchorsOf(PyObject *type) { return asType(type)->tp_cache; }

bool isMortalClass(PyObject *object) {
  return PyType_Check(object) && PyType_HasFeature(asType(object), Py_TPFLAGS_HEAPTYPE) &&
         !PyType_HasFeature(asType(object), Py_TPFLAGS_IMMUTABLETYPE) &&
         roleOf(asType(object)) == TypeRole::None &&
         (!anchorsOf(object) || PyDict_CheckExact(anchorsOf(object)));
}

bool isDefinedInFunction(PyObject *type) {
  return llvm::StringRef(text(reinterpret_cast<PyHeapTypeObject *>(type)->ht_qualname))
      .contains("<locals>");
}

/// The class that a tuple, an annotation or a descriptor names and that is likely to die first.
PyObject *classInside(PyObject *object, int levels = 3) {
  if (isMortalClass(object)) return object;
  const bool isImmutable = PyTuple_CheckExact(object) || PyFrozenSet_CheckExact(object) ||
                           Py_IS_TYPE(object, &Py_GenericAliasType) || PyCFunction_Check(object) ||
                           Py_IS_TYPE(object, &PyMemberDescr_Type) ||
                           Py_IS_TYPE(object, &PyGetSetDescr_Type) ||
                           typeOf(object) == SOT_IMPORT("types", "UnionType");
  if (levels == 0 || !isImmutable) return nullptr;
  PyObject *found = nullptr;
  forEachReferent(object, [&](PyObject *part) {
    PyObject *type = classInside(part, levels - 1);
    if (type && (!found || (!isDefinedInFunction(found) && isDefinedInFunction(type))))
      found = type;
  });
  return found;
}

/// For the globals of a plugin or of `exec`: a function that keeps them alive, and that they hold.
PyObject *ownerOfGlobals(PyObject *object) {
  if (!PyDict_CheckExact(object) || !dictItem(object, SOT_NAME("__builtins__")) ||
      isImported(object))
    return nullptr;
  PyObject *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(object, &position, nullptr, &value);)
    if (PyFunction_Check(value) && PyFunction_GET_GLOBALS(value) == object) return value;
  return nullptr;
}

} // namespace

ConstantPool::~ConstantPool() {
  if (!token) return;
  const SavedError saved;
  PyCapsule_SetContext(token, nullptr);
  for (PyObject *reference : weakReferences)
    if (const Object target = Object::steal(tryCall(reference, {}));
        target && PyType_Check(target.get()) && anchorsOf(target) &&
        PyDict_DelItem(anchorsOf(target), token) < 0)
      PyErr_Clear();
}

void ConstantPool::weaken() {
  llvm::DenseMap<PyObject *, PyObject *> definers;
  llvm::DenseSet<PyObject *> visited;
  for (PyObject *type : llvm::make_filter_range(objects, isMortalClass))
    for (PyObject *base : itemsOf(asType(type)->tp_mro)) {
      if (!isMortalClass(base) || !visited.insert(base).second) continue;
      PyObject *members = asType(base)->tp_dict, *value = nullptr;
      definers[members] = base;
      for (Py_ssize_t position = 0; PyDict_Next(members, &position, nullptr, &value);)
        if (seen.contains(value) && PyObject_IS_GC(value) && !PyModule_Check(value))
          definers[value] = base;
    }

  llvm::DenseSet<PyObject *> moduleDicts;
  for (PyObject *object : objects)
    if (PyModule_Check(object) && !isImported(PyModule_GetDict(object))) {
      borrowed.insert(object);
      moduleDicts.insert(PyModule_GetDict(object));
    }

  llvm::MapVector<PyObject *, ObjectList> anchored;
  std::vector<Object> strong;
  for (const Object &object : objects)
    if (moduleDicts.contains(object))
      continue;
    else if (isMortalClass(object) || borrowed.contains(object))
      anchored[object];
    else if (PyObject *function = ownerOfGlobals(object))
      anchored[function];
    else if (PyObject *owner = definers.contains(object) ? definers[object] : classInside(object))
      anchored[owner].push_back(object);
    else
      strong.push_back(object);
  if (anchored.empty()) return;

  token = own(PyCapsule_New(this, nullptr, nullptr));
  PyCapsule_SetContext(token, &expired);
  const Object callback = own(PyCFunction_New(&expiry, token));
  for (const auto &[owner, parts] : anchored) {
    weakReferences.push_back(own(PyWeakref_NewRef(owner, callback)));
    weaklyHeld.push_back(owner);
    if (parts.empty()) continue;
    if (!anchorsOf(owner)) anchorsOf(owner) = own(PyDict_New()).release();
    storeDictItem(anchorsOf(owner), token, makeList(parts));
  }
  seen.clear();
  objects.swap(strong);
}

bool isWatched(PyObject *object) {
  for (PyWeakReference *reference = firstWeakReference(object); reference;
       reference = reference->wr_next) {
    PyObject *callback = reference->wr_callback;
    if (!callback || !PyCFunction_Check(callback) ||
        reinterpret_cast<PyCFunctionObject *>(callback)->m_ml != &expiry)
      return true;
  }
  return false;
}

} // namespace sot
