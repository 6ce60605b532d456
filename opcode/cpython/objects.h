// The parts of CPython's objects whose layout or interface depends on the version.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// An int that is not shared, however small it is.
Object unsharedInteger(int64_t value);

/// Whether a class was made by a `class` statement.
bool isPythonClass(PyTypeObject *type);
/// The nearest base that is written in C, which decides what an instance holds.
PyTypeObject *nativeBase(PyTypeObject *type);

bool allowsWeakReferences(PyTypeObject *type);
/// The head of the list of an object's weak references, or null.
PyWeakReference *firstWeakReference(PyObject *object);

/// The attribute dictionary of an object if it has been made, or null.
PyObject *existingInstanceDict(PyObject *object);
void replaceInstanceDict(PyObject *object, PyObject *dict);
bool hasInstanceDict(PyTypeObject *type);
/// The dict of the attributes that a class itself defines.
Object classDict(PyTypeObject *type);

/// A number that no other dict has had, and that every change to this one replaces. From 3.13 a
/// store to an attribute can go past it, so it is always 0.
inline uint64_t versionOfDict([[maybe_unused]] PyObject *dict) {
#if PY_MINOR_VERSION <= 12
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return reinterpret_cast<PyDictObject *>(dict)->ma_version_tag;
#pragma GCC diagnostic pop
#else
  return 0;
#endif
}

/// What tells a function from a new one of the same code and globals.
llvm::SmallVector<PyObject **, 12> fieldsOfFunction(PyObject *function);
/// Gives a new function the parts that the flags of MakeFunction name, from the top of the stack.
void completeFunction(PyObject *function, int flags, llvm::function_ref<Object()> pop);

/// Whether the object stands in a module's dict for an import that has not happened yet.
bool isLazyImport(PyObject *object);

/// What this thread's warnings are matched against: normally a list, and null if it was deleted.
Object warningFilters();

/// From 3.14 a slot can hold a bare integer. It is then shown as a unique object of this type.
PyTypeObject *slotIntegerType();
/// The result is never freed.
PyObject *slotInteger(intptr_t value);
intptr_t valueOfSlotInteger(PyObject *object);

} // namespace sot
