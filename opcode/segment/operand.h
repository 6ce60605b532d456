// How a segment names values: constants, registers that replay fills, and structures of them.
#pragma once

#include "opcode/tensors/layout.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include <memory>

namespace sot {

/// Owns what a segment's records point to. The collector sees each object here, once.
class Pool {
public:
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

private:
  llvm::DenseSet<PyObject *> seen;
  std::vector<Object> objects;
  std::vector<std::shared_ptr<const void>> records;
};

/// The state of one replay.
struct Registers {
  llvm::SmallVector<Object, 16> values;
  llvm::SmallVector<int64_t, 8> symbols;
};

struct Operand {
  enum Kind : uint8_t {
    Null,
    Constant, ///< `object`
    Register, ///< `index`
    Size,     ///< A Python int with the value of `size`.
    Tuple,    ///< `items`; then passed to the class `object`, if there is one.
    List,     ///< As Tuple.
    Slice,    ///< Three `items`.
    Made,     ///< In an exit: the result of action `index`.
    Kept,     ///< In an exit: the slot keeps what it held when the segment began.
  };
  Kind kind = Null;
  uint32_t index = 0;
  PyObject *object = nullptr;
  const graph::Dim *size = nullptr;
  const std::vector<Operand> *items = nullptr;

  bool operator==(const Operand &other) const;
  /// Visits the operand and everything inside it.
  void walk(llvm::function_ref<void(const Operand &)> visit) const;
};

using Operands = std::vector<Operand>;

/// For operands that are a constant or a register.
inline PyObject *peek(const Operand &operand, const Registers &registers) {
  return operand.kind == Operand::Constant ? operand.object : registers.values[operand.index].get();
}

Object evaluate(const Operand &operand, const Registers &registers);

/// Builds the tuple, list or slice of an operand, with `part` giving each item.
Object assemble(const Operand &operand, llvm::function_ref<Object(const Operand &)> part);

/// Returns null with an exception set if the call raises.
Object tryCallWith(PyObject *callable, llvm::ArrayRef<Operand> arguments, PyObject *names,
                   const Registers &registers);

std::string describe(const Operand &operand);

} // namespace sot
