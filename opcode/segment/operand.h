// How a segment names values: constants, registers that replay fills, and structures of them.
#pragma once

#include "opcode/segment/constant_pool.h"
#include "opcode/tensors/layout.h"

namespace sot {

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
    Kept,     ///< What was there when the segment began; in a guard, in slot `index`.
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
std::string describe(const Operands &operands);

} // namespace sot
