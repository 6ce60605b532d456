// From the bytecode of a loop to a Module function.
#pragma once

#include "opcode/loops/code.h"
#include "opcode/loops/type_profile.h"

namespace sot::loops {

/// An instruction that machine code leaves to the driver.
struct Declined {
  Object code;
  const Instruction *instruction = nullptr;
  std::string reason;
  /// It has not run yet, so the type of its result is not known.
  bool lacksProfile = false;
};

struct Translated {
  /// Null if no iteration could run to its end. It has no machine code yet.
  std::unique_ptr<Code> code;
  std::vector<Declined> declined;
};

/// The frame stands at the head of the loop. Its values decide the types. For tests, `exitPeriod`
/// plants checks that many instructions apart, which fail now and then.
Translated translateLoop(Frame frame, int head, const TypeProfile &profile, int exitPeriod);

/// Whether calls of the function, which has no spec, are inlined.
bool canInline(PyObject *function);

} // namespace sot::loops
