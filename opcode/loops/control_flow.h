// The loops of a code object, where its paths merge, and which variables are live there.
#pragma once

#include "opcode/cpython/instruction.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/DenseMap.h>

namespace sot::loops {

/// The targets of backward jumps, in order. An enclosing loop comes before those in it.
std::vector<int> loopHeads(const DecodedCode &code);
/// The instructions on the ways from a head back to it. Exception handlers are not among them.
llvm::BitVector loopBody(const DecodedCode &code, int head);

class ControlFlow {
public:
  /// Of the given instructions. What follows them reads no variable.
  ControlFlow(const DecodedCode &code, llvm::BitVector instructions);

  bool contains(int index) const { return body[index]; }
  bool merges(int index) const { return mergePoints[index]; }
  bool isHead(int index) const { return heads[index]; }
  bool isLive(int index, int slot) const { return live[index][slot]; }
  /// For a variable of module-level code.
  bool isLive(int index, PyObject *name) const;
  /// Whether one of the instructions binds or unbinds the local variable.
  bool assigns(int slot) const { return assigned[slot]; }

  const DecodedCode &code;

private:
  llvm::BitVector body, mergePoints, heads, assigned;
  /// Numbered after the local variables.
  llvm::DenseMap<PyObject *, int> names;
  std::vector<llvm::BitVector> live;
};

} // namespace sot::loops
