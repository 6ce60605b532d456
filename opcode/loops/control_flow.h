// Where the paths through some code merge, and which variables are live there.
#pragma once

#include "opcode/cpython/loop_nest.h"

#include <llvm/ADT/DenseMap.h>

namespace sot::loops {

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
