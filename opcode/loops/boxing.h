// From objects to the words of a cell, and back.
#pragma once

#include "opcode/loops/types.h"

#include <llvm/ADT/DenseMap.h>

namespace sot::loops {

/// The most exact type of an object, which may be null.
const Type *classify(PyObject *object);
/// As that, but takes an iterator apart if only its one owner can see it.
const Type *classifyIterator(PyObject *iterator);
/// Whether it is a class of Python's or a library's that cannot die, so that code may refer to it.
bool isLasting(PyTypeObject *cls);
/// The object's class if that is so, and otherwise null.
PyTypeObject *lastingClass(PyObject *object);

bool iteratesOverText(PyTypeObject *cls);

/// False if the object is not of that type. The words borrow from it.
bool unbox(PyObject *object, const Type &type, int64_t *words);

/// The dtype of a supported type number, which is never freed.
PyObject *descriptorOf(int number);
/// NumPy's scalar class for it.
PyTypeObject *scalarClass(int number);

inline PyObject *objectAt(int64_t word) { return reinterpret_cast<PyObject *>(word); }
template <typename T> int64_t wordOf(T *pointer) { return reinterpret_cast<int64_t>(pointer); }

class Boxer {
public:
  /// Null for Unbound.
  Object box(const Type &type, const int64_t *words);

  std::vector<Object> inputs;
  /// The views that have been made, by their serials, so that each is one object.
  llvm::DenseMap<int64_t, Object> views;

private:
  /// Of an Array or a Tensor.
  Object boxArray(const Type &type, const int64_t *words);
};

} // namespace sot::loops
