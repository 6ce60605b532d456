#pragma once

#include "opcode/cpython/python.h"

#include <llvm/ADT/DenseSet.h>

#include <memory>
#include <vector>

namespace sot {

/// Owns what a segment's records point to. The collector sees each object here, once.
class ConstantPool : NonCopyable {
public:
  ~ConstantPool();

  PyObject *keep(PyObject *object) {
    if (object && seen.insert(object).second) objects.push_back(share(object));
    return object;
  }
  template <typename T> const T *store(T value) {
    auto stored = std::make_shared<T>(std::move(value));
    records.push_back(stored);
    return stored.get();
  }
  llvm::ArrayRef<Object> references() const { return objects; }

  /// Marks an object that the program owns, for `weaken`. It must allow weak references.
  void borrow(PyObject *object) { borrowed.insert(keep(object)); }
  /// Stops keeping alive the borrowed objects, classes, what would keep those alive, and namespaces
  /// that are not in `sys.modules`.
  void weaken();
  /// Whether one of those has died, after which the records must not be read.
  bool hasExpired() const { return expired; }

  /// Keeps the weakly held objects of a pool that has not expired alive.
  class Pin : NonCopyable {
  public:
    explicit Pin(const ConstantPool &pool) : objects(pool.weaklyHeld) {
      for (PyObject *object : objects) Py_INCREF(object);
    }
    ~Pin() {
      for (PyObject *object : objects) Py_DECREF(object);
    }

  private:
    Objects objects;
  };

private:
  llvm::DenseSet<PyObject *> seen, borrowed;
  std::vector<Object> objects;
  std::vector<std::shared_ptr<const void>> records;
  std::vector<PyObject *> weaklyHeld;
  std::vector<Object> weakReferences;
  Object token; ///< Names this pool to the references' callback, and among a class's anchors.
  bool expired = false;
};

/// Whether an object has a weak reference other than those of pools.
bool isWatched(PyObject *object);

} // namespace sot
