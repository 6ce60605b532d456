#include "opcode/segment/finalisers.h"

#include "opcode/cpython/objects.h"
#include "opcode/segment/constant_pool.h"
#include "opcode/tensors/access.h"

namespace sot {

namespace {

/// Past this many objects beneath one reference, a death is taken to be noticed.
constexpr size_t mostObjects = 256;

/// Classes and modules are parts of cycles, so they die only when the collector runs.
bool neverMatters(PyObject *object) {
  return !object || object == Py_None || PyLong_CheckExact(object) || PyBool_Check(object) ||
         PyFloat_CheckExact(object) || PyComplex_CheckExact(object) ||
         PyUnicode_CheckExact(object) || PyType_Check(object) || PyModule_Check(object) ||
         PyCode_Check(object);
}

/// An extension's object may close or unlock something when it is freed.
bool onlyFreesMemory(PyTypeObject *type) {
  if (roleOf(type) != TypeRole::None) return true;
  type = nativeBase(type);
  const llvm::StringRef name = type->tp_name;
  if (!name.contains('.'))
    return !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && type != &PyMemoryView_Type &&
           type != &PyCapsule_Type;
  return llvm::is_contained({"collections", "functools", "itertools", "operator", "re", "types"},
                            name.split('.').first);
}

bool isNoticedItself(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  return type->tp_finalize || type->tp_del || isWatched(object) || !onlyFreesMemory(type) ||
         holdsObjects(object);
}

bool isTooWide(PyObject *object) {
  constexpr Py_ssize_t mostItems = 4096;
  if (PyList_Check(object) || PyTuple_Check(object)) return Py_SIZE(object) > mostItems;
  if (PyDict_Check(object)) return PyDict_GET_SIZE(object) > mostItems;
  return PyAnySet_Check(object) && PySet_GET_SIZE(object) > mostItems;
}

void forEachPart(PyObject *object, llvm::function_ref<void(PyObject *)> visit) {
  if (PyFunction_Check(object)) {
    for (PyObject **field : fieldsOfFunction(object)) visit(*field);
  } else if (const Framework *framework = frameworkOf(object)) {
    if (framework->exchangeTable)
      visit(existingInstanceDict(object));
    else if (!isScalarType(Py_TYPE(object)))
      visit(attribute(object, SOT_NAME("base"))); // The array keeps it alive.
  } else if (PyObject_IS_GC(object)) {
    forEachReferent(object, visit);
  }
}

bool reachesNoticed(PyObject *root, llvm::function_ref<bool(PyObject *)> dies) {
  llvm::SmallDenseSet<PyObject *, 8> seen;
  ObjectList work;
  auto add = [&](PyObject *object) {
    if (seen.size() <= mostObjects && !neverMatters(object) && dies(object) &&
        seen.insert(object).second)
      work.push_back(object);
  };
  for (add(root); !work.empty();) {
    PyObject *object = work.pop_back_val();
    if (seen.size() > mostObjects || isTooWide(object) || isNoticedItself(object)) return true;
    forEachPart(object, add);
  }
  return false;
}

} // namespace

void TrialDeletion::drop(PyObject *object) {
  if (neverMatters(object) || gaveUp) return;
  ObjectList work{object};
  for (size_t deaths = 0; !work.empty();) {
    PyObject *next = work.pop_back_val();
    auto [entry, isNew] = remaining.try_emplace(next, Py_REFCNT(next));
    if (isNew) entry->second -= llvm::count(registers, next);
    if (--entry->second != 0) continue;
    // `reachesNoticed` is the stricter of the two, so what it passes does not fail here.
    gaveUp = ++deaths > mostObjects || isTooWide(next);
    noticed |= gaveUp || isNoticedItself(next);
    if (gaveUp) return;
    forEachPart(next, [&](PyObject *part) {
      if (!neverMatters(part)) work.push_back(part);
    });
  }
}

bool TrialDeletion::isNoticedThrough(PyObject *object) const {
  return noticed && reachesNoticed(object, [&](PyObject *part) {
           const auto found = remaining.find(part);
           return gaveUp || (found != remaining.end() && found->second <= 0);
         });
}

bool isInert(PyObject *object) {
  if (neverMatters(object)) return true;
  bool inert = isTensor(object) && !isNoticedItself(object);
  if (inert) forEachPart(object, [&](PyObject *part) { inert &= isInert(part); });
  return inert;
}

bool mayBeNoticed(PyObject *object) {
  return reachesNoticed(object, [](PyObject *) { return true; });
}

} // namespace sot
