// Which instructions of a code object lie in which loop.
#pragma once

#include "opcode/cpython/instruction.h"

#include <llvm/ADT/BitVector.h>

namespace sot {

/// What can follow an instruction that raises nothing.
llvm::SmallVector<int, 2> successorsOf(const DecodedCode &code, int index);
/// The instructions on the ways from a head back to it. Exception handlers are not among them.
llvm::BitVector loopBody(const DecodedCode &code, int head);

struct LoopNest {
  /// For each instruction, the first head of the outermost loop around it, or -1. An instruction
  /// lies in a loop if it can lead to another iteration, be it through a handler, without a
  /// `yield`.
  std::vector<int> outermost;
  /// Whether a back edge leads to the instruction.
  std::vector<bool> isHead;
  /// For a head, about how many instructions its loop has besides those of inner ones.
  std::vector<int> length;
};

/// The result lives as long as the code object.
const LoopNest &loopNestOf(PyCodeObject *code);

} // namespace sot
