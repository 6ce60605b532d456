// Ownership and errors at the boundary to the CPython API.
//
// `Object` owns a reference and `PyObject *` borrows one. A failed API call becomes a
// `PythonError`, with the thread's error indicator still set.
#pragma once

#include <Python.h>

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <exception>
#include <string>
#include <utility>

namespace sot {

struct PythonError {};

/// A base for classes whose destructor undoes something.
struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable &) = delete;
  NonCopyable &operator=(const NonCopyable &) = delete;
};

/// Unlike pybind11's object it converts to `PyObject *`, which suits code written on the C API.
class Object {
public:
  Object() = default;
  Object(const Object &other) : pointer(Py_XNewRef(other.pointer)) {}
  Object(Object &&other) noexcept : pointer(other.release()) {}
  ~Object() { Py_XDECREF(pointer); }
  Object &operator=(Object other) noexcept {
    std::swap(pointer, other.pointer);
    return *this;
  }

  static Object steal(PyObject *reference) {
    Object result;
    result.pointer = reference;
    return result;
  }

  operator PyObject *() const { return pointer; }
  PyObject *get() const { return pointer; }
  PyObject *release() { return std::exchange(pointer, nullptr); }

private:
  PyObject *pointer = nullptr;
};

/// Takes over the result of an API call, where null means an error.
inline Object own(PyObject *result) {
  if (!result) throw PythonError{};
  return Object::steal(result);
}

template <typename T> Object share(T *object) {
  return Object::steal(Py_XNewRef(reinterpret_cast<PyObject *>(object)));
}

template <typename T> T check(T status) {
  if (status < 0) throw PythonError{};
  return status;
}

template <typename T> PyObject *asObject(T *object) { return reinterpret_cast<PyObject *>(object); }
inline PyTypeObject *asType(PyObject *object) { return reinterpret_cast<PyTypeObject *>(object); }
inline PyObject *typeOf(PyObject *object) { return asObject(Py_TYPE(object)); }
inline PyCodeObject *codeOfFunction(PyObject *function) {
  return reinterpret_cast<PyCodeObject *>(PyFunction_GET_CODE(function));
}
inline Object boolean(bool value) { return share(value ? Py_True : Py_False); }
inline Object none() { return share(Py_None); }
inline Object integer(int64_t value) { return own(PyLong_FromLongLong(value)); }

/// An interned string, made once.
#define SOT_NAME(text)                                                                             \
  ([] {                                                                                            \
    static PyObject *const name = PyUnicode_InternFromString(text);                                \
    return name;                                                                                   \
  }())

/// An attribute of a module, looked up once. The path may have dots.
#define SOT_IMPORT(module, path)                                                                   \
  ([] {                                                                                            \
    static PyObject *found = nullptr;                                                              \
    if (!found) found = ::sot::importObject(module, path).release();                               \
    return found;                                                                                  \
  }())

using Objects = llvm::ArrayRef<PyObject *>;
using ObjectList = llvm::SmallVector<PyObject *, 8>;

/// The arguments of a vectorcall: the last values belong to `names`.
struct Arguments {
  Objects values;
  PyObject *names = nullptr;

  size_t keywordCount() const { return names ? PyTuple_GET_SIZE(names) : 0; }
  size_t positionalCount() const { return values.size() - keywordCount(); }
  /// True for `low` to `high` positional arguments and no keyword.
  bool arePositional(size_t low, size_t high) const {
    return keywordCount() == 0 && values.size() >= low && values.size() <= high;
  }
  PyObject *operator[](size_t index) const { return values[index]; }
  Arguments withoutFirst() const { return {values.drop_front(), names}; }
  /// The value of a keyword, or null.
  PyObject *keyword(PyObject *name) const;
};

inline Arguments vectorcallArguments(PyObject *const *values, size_t positional, PyObject *names) {
  const size_t keywords = names ? PyTuple_GET_SIZE(names) : 0;
  return {{values, positional + keywords}, keywords ? names : nullptr};
}

inline PyObject *tryCall(PyObject *callable, Arguments arguments) {
  return PyObject_Vectorcall(callable, arguments.values.data(), arguments.positionalCount(),
                             arguments.names);
}
inline Object callObject(PyObject *callable, Arguments arguments = {}) {
  return own(tryCall(callable, arguments));
}

/// For C++ that CPython calls. Gives what `body` does, or null with its exception as Python's.
template <typename Body> [[gnu::always_inline]] inline PyObject *catchForPython(Body body) {
  try {
    return body();
  } catch (const PythonError &) {
    return nullptr;
  } catch (const std::bad_alloc &) {
    return PyErr_NoMemory();
  } catch (const std::exception &fault) {
    return PyErr_Format(PyExc_SystemError, "sot: internal fault in a half-done call: %s",
                        fault.what());
  }
}

/// The items of a tuple or list, valid until it changes.
inline Objects itemsOf(PyObject *sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(Py_SIZE(sequence))};
}

/// Owned references that can be passed on as borrowed ones.
class OwnedList : NonCopyable {
public:
  ~OwnedList() {
    for (PyObject *item : items) Py_XDECREF(item);
  }
  void add(Object item) { items.push_back(item.release()); }
  operator Objects() const { return items; }
  PyObject *operator[](size_t index) const { return items[index]; }
  size_t size() const { return items.size(); }

private:
  ObjectList items;
};

/// Takes the pending exception out of the thread, so that Python can be called meanwhile. Errors
/// that arise in the scope are dropped, unless a `PythonError` would then leave it without any.
class SavedError : NonCopyable {
public:
  SavedError() { PyErr_Fetch(&type, &value, &traceback); }
  ~SavedError() {
    if (type || std::uncaught_exceptions() == unwinding) PyErr_Restore(type, value, traceback);
  }

private:
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  int unwinding = std::uncaught_exceptions();
};

Object makeTuple(Objects items);
Object makeList(Objects items);

template <typename Range, typename Convert> Object listOf(const Range &range, Convert convert) {
  OwnedList items;
  for (const auto &item : range) items.add(convert(item));
  return makeList(items);
}

template <typename Range, typename Convert> Object tupleOf(const Range &range, Convert convert) {
  OwnedList items;
  for (const auto &item : range) items.add(convert(item));
  return makeTuple(items);
}

Object importObject(const char *module, llvm::StringRef path);
inline Object attribute(PyObject *object, PyObject *name) {
  return own(PyObject_GetAttr(object, name));
}

/// The value of a key, or null. A subclass's own methods are not consulted.
PyObject *dictItem(PyObject *dict, PyObject *key);
/// Stores or, for a null value, deletes. Keeps an OrderedDict's order in step.
void storeDictItem(PyObject *dict, PyObject *key, PyObject *value);
/// The keys of a dict or the members of a set, in the order of iteration.
Object keysOf(PyObject *container);

/// The dict of an object's own attributes; for a `threading.local`, those of this thread.
Object attributesOf(PyObject *object);
PyTypeObject *threadLocalType();
/// Whether these are the globals of a module in `sys.modules`.
bool isImported(PyObject *globals);

/// Visits what an object refers to, as the collector sees it. The visitor must change nothing.
void forEachReferent(PyObject *object, llvm::function_ref<void(PyObject *)> visit);
/// The first object of the given kind that `object` refers to, as the collector sees it.
PyObject *referent(PyObject *object, PyTypeObject *kind);

/// Takes the pending exception as an instance that carries its traceback.
Object takeException();
/// Makes an instance the pending exception, without touching its context.
void restoreException(Object exception);

std::string text(PyObject *string);
/// A short description for reports, which runs no code of the user's.
std::string describeObject(PyObject *object);

} // namespace sot
