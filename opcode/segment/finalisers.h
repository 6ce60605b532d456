// A replay lets go of the objects that it has read only when it ends. That shows if one of them, or
// something that dies with it, has a finaliser or a weak reference.
#pragma once

#include "opcode/cpython/python.h"

#include <llvm/ADT/DenseSet.h>

namespace sot {

/// Works out what would die if some references were dropped. Runs no Python code.
class TrialDeletion {
public:
  /// The references of `registers` do not count, since eager code has none of them.
  explicit TrialDeletion(llvm::ArrayRef<Object> registers = {}) : registers(registers) {}

  void drop(PyObject *object);
  /// Whether one of the deaths may be noticed.
  bool isNoticed() const { return noticed; }
  /// Whether a death that may be noticed is that of `object`, or follows from it.
  bool isNoticedThrough(PyObject *object) const;

private:
  llvm::ArrayRef<Object> registers;
  llvm::DenseMap<PyObject *, Py_ssize_t> remaining;
  bool noticed = false, gaveUp = false;
};

/// Whether the object's death goes unnoticed, and frees no other that could matter.
bool isInert(PyObject *object);
/// Whether a death may be noticed if the object, and all that it holds, has no other owner.
bool mayBeNoticed(PyObject *object);

} // namespace sot
