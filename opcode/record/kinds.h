// What kind of thing a Python object is, whatever a recording knows of it.
#pragma once

#include "opcode/cpython/objects.h"

namespace sot {

/// Objects that a segment never makes, and guards by identity: None, classes, modules, descriptors.
bool isUnique(PyObject *object);
/// Immutable objects without parts, guarded by equality: numbers, strings, dtypes, C functions.
bool isAtom(PyObject *object);
/// A string or bytes that a guard should neither keep nor compare.
bool isLongText(PyObject *object);
/// A tuple that holds only unique objects, atoms and such tuples.
bool isConstantTuple(PyObject *value);
/// Lists, tuples, dicts and sets, with their subclasses.
bool isContainer(PyObject *object);
/// Whether the C methods of a container are known to see nothing but its items.
bool isPlainContainer(PyObject *object);
/// The items of a list, or the keys and values of a dict in turn.
std::vector<PyObject *> contentsOf(PyObject *container);
/// Its start, stop and step.
ObjectList partsOfSlice(PyObject *slice);
/// Whether tuples, frozen sets, slices and methods nest in it so deeply, or share their parts so
/// often, that a walk over them could overflow the stack or never end.
bool nestsTooMuch(PyObject *object);
bool isDictView(PyObject *object);
/// The name of the method that gives such a view, or "keys" for a dict itself.
PyObject *viewMethodOf(PyObject *view);

/// Whether instances of a class with this native base can be made again by an exit.
bool isRebuildable(PyTypeObject *base);

/// For a C method bound to an instance, the descriptor that it came from; otherwise null.
PyObject *descriptorOfMethod(PyObject *method);
/// As `descriptorOfMethod`, also for bound slot wrappers, and with the instance.
std::pair<PyObject *, PyObject *> unbindNative(PyObject *method);
/// The C function behind a slot wrapper such as `object.__setattr__`; null for other objects.
void *wrappedSlot(PyObject *descriptor);

/// A trampoline is a C function that the simulator gives to C code in place of a callable. It is
/// known by the address of this name, which makes a pickled `map` hold the target's own `__call__`.
inline constexpr char trampolineName[] = "__call__";
/// Null for any other object.
PyObject *targetOfTrampoline(PyObject *object);

/// What a C descriptor gives; null, with no exception, if it raises.
Object valueOf(PyObject *descriptor, PyObject *object);

/// Whether a `__hash__` written in Python only stands for the object's identity.
bool isIdentityHash(PyObject *function);
/// Names a value across recordings: by its contents if it is an atom, and otherwise by its address.
uint64_t hashOf(PyObject *value);

} // namespace sot
