// The frames that the simulator is running.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/segment/exit.h"

#include <llvm/ADT/SmallBitVector.h>

namespace sot {

/// What is left of an instruction once the Python function that it calls has returned.
struct Tail {
  Continuation continuation = Continuation::Opaque;
  int inputs = 0; ///< How many values the instruction takes off the stack.
  PyObject *extra = nullptr;
};

struct Location;

struct Activation {
  Activation(Frame frame, Activation *caller)
      : frame(frame), code(decode(frame.code())), caller(caller),
        depth(caller ? caller->depth + 1 : 0), point(caller ? caller->point : 0) {}

  const Instruction &instruction() const { return code.instructions[index]; }
  /// Where this frame would handle an exception now, or null.
  const Instruction *handler() const {
    const int target = instruction().handler.target;
    return target < 0 ? nullptr : &code.instructions[target];
  }

  Frame frame;
  const DecodedCode &code;
  Activation *const caller;
  const int depth;
  /// An instruction keeps its inputs on the stack until it is done, so an exit can stand before it.
  int index = 0;
  Tail tail;
  /// Whether C code waits somewhere between the segment's first frame and this one.
  bool opaque = false;
  bool inNativeCall = false; ///< It has called C code that must not run Python code.
  uint64_t point;
  uint64_t progressAtStart = 0;
  /// In the segment's first frame: the locals that it has neither read nor written.
  llvm::SmallBitVector untouched;
  /// There too: the slots that may still hold the reference that they began with, and those among
  /// them whose loss may be noticed. The values are those of the stack.
  llvm::SmallBitVector owning, fragile;
  std::vector<Object> initialStack;
  const Location *calledFrom = nullptr; ///< Made when a step first needs it.
  int iterations = 0;
  int64_t tensorCallsAtFirstIteration = 0;
};

/// The state of one translated call that the driver, the simulator and the recording all see.
struct CallStack {
  /// Says that the instruction has done something, so no exit can stand before it any more.
  void advance() { ++progress; }

  Activation *top = nullptr;
  /// Counts the things done that an exit before the present instruction would repeat.
  uint64_t progress = 0;
  Object result; ///< What the innermost frame returns or yields.
};

} // namespace sot
