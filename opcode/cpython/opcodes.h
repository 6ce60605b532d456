// The meaning of CPython's opcodes, version by version, in the simulator's instruction set.
#pragma once

#include "opcode/cpython/instruction.h"

namespace sot {

/// One opcode with its whole argument.
struct RawInstruction {
  int opcode = 0;
  int arg = 0;
  int unit = 0;
  int end = 0;                  ///< The unit after its inline caches.
  PyObject *keywords = nullptr; ///< The names of a call's keywords, where a prefix gave them.
};

using Instructions = llvm::SmallVector<Instruction, 4>;

/// A list, by opcode. The first call imports it.
PyObject *opcodeNames();

/// The instructions that together do what the opcode does. Their targets are units.
Instructions translate(PyCodeObject *code, const RawInstruction &raw);

} // namespace sot
