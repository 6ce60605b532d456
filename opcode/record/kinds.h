// What kind of thing a Python object is, whatever a recording knows of it.
#pragma once

#include "opcode/python.h"

namespace sot {

/// Objects that a segment never makes, and guards by identity: None, classes, modules, descriptors.
bool isUnique(PyObject *object);
/// Immutable objects without parts, guarded by equality: numbers, strings, dtypes, C functions.
bool isAtom(PyObject *object);
/// Lists, tuples, dicts and sets, with their subclasses.
bool isContainer(PyObject *object);
/// Whether tuples, frozen sets, slices and methods nest in it so deeply, or share their parts so
/// often, that a walk over them could overflow the stack or never end.
bool nestsTooMuch(PyObject *object);
bool isDictView(PyObject *object);
/// The name of the method that gives such a view, or "keys" for a dict itself.
PyObject *viewMethodOf(PyObject *view);

/// Whether a class was made by a `class` statement.
bool isPythonClass(PyTypeObject *type);
/// The nearest base that is written in C, which decides what an instance holds.
PyTypeObject *nativeBase(PyTypeObject *type);
/// Whether instances of a class with this native base can be made again by an exit.
bool isRebuildable(PyTypeObject *base);

/// For a C method bound to an instance, the descriptor that it came from; otherwise null.
PyObject *descriptorOfMethod(PyObject *method);
/// As `descriptorOfMethod`, also for bound slot wrappers, and with the instance.
std::pair<PyObject *, PyObject *> unbindNative(PyObject *method);
/// The C function behind a slot wrapper such as `object.__setattr__`; null for other objects.
void *wrappedSlot(PyObject *descriptor);

/// Whether a `__hash__` written in Python only stands for the object's identity.
bool isIdentityHash(PyObject *function);

/// Whether an argument of a `partial` is to be filled in by the call.
bool isPlaceholder(PyObject *object);

} // namespace sot
