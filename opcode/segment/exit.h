// An exit describes everything that Python would have done so far: the stores to live-in objects
// since the exit before it, the virtual objects that are still reachable, and the frames.
#pragma once

#include "opcode/segment/operand.h"

namespace sot {

struct Instruction;

/// What a frame does with the result of the call that it is waiting for.
enum class Continuation : uint8_t {
  Opaque,   ///< C code is waiting, so the callee cannot be resumed from an exit.
  Result,   ///< Pushes it.
  Discard,  ///< Drops it: the call was a store.
  Instance, ///< Pushes the extra object instead: the call was `__init__`.
  Entered,  ///< Pushes the extra object and then it: the call was `__enter__`.
};

/// Lies in the segment's pool. Most of what an exit describes is as it was at the one before.
using SharedOperands = llvm::ArrayRef<Operand>;

struct Action {
  using Function = Object (*)(Objects);
  Function function = nullptr;
  SharedOperands operands;
  int target = -1; ///< In a store: the register of the object that it makes.
};

constexpr int noExit = INT_MAX;

/// A change of one place in an object that existed before, with the new objects that it publishes.
struct Store {
  std::vector<Action> actions;
  uint32_t place = 0;       ///< Equal for the stores to one variable, key or list.
  bool replaces = false;    ///< It makes the earlier stores to its place pointless.
  bool skippable = true;    ///< Not so if it decides the order of a dict's keys.
  int neededUntil = noExit; ///< A replay that commits up to this exit at once leaves it out.

  void forEachOperand(llvm::function_ref<void(const Operand &)> visit) const;
};

void perform(const Store &store, Registers &registers);

struct FrameState {
  Operand function;
  int index = 0; ///< The instruction to run next or, in a caller, the one that is waiting.
  SharedOperands slots;
  Continuation continuation = Continuation::Opaque;
  Operand extra;
  const PyCodeObject *code = nullptr; ///< Only for comparing.
};

struct Exit {
  enum Kind : uint8_t {
    Return,     ///< The segment's first frame returns `result`.
    Break,      ///< Run one instruction for real, then look for a segment.
    Cut,        ///< Look for a segment.
    Deoptimize, ///< CPython finishes the innermost frame.
    Fallback,   ///< As Deoptimize, for a reason other than the user's own exception.
    Throw,      ///< Raise an exception in the innermost frame.
  };
  Kind kind = Cut;
  std::vector<Store> stores; ///< Performed whether a replay takes the exit or passes it.
  std::vector<Action> actions;
  std::vector<FrameState> frames; ///< The segment's first frame comes first.
  Operand result;
  bool closesLoop = false; ///< It keeps the progress of a loop that may be told to stop.

  bool isCommitPoint() const { return closesLoop || !stores.empty(); }
  /// Visits what taking the exit needs, besides its stores.
  void forEachStateOperand(llvm::function_ref<void(const Operand &)> visit) const;
  void forEachOperand(llvm::function_ref<void(const Operand &)> visit) const;
};

/// A frame of an exit, with real values.
struct FrameValues {
  const FrameState *state = nullptr;
  Object function, extra;
  llvm::SmallVector<Object, 16> slots; ///< Null where the state says Kept.
};

/// Where a replay left off.
struct DeoptState {
  Exit::Kind kind = Exit::Return;
  Object value;                    ///< What is returned, or thrown.
  std::vector<FrameValues> frames; ///< None if the first frame is as it was, or returns.
  /// For an interruption: the `Location::handler` of the step that it met, which must receive it.
  const Instruction *handler = nullptr;
};

/// Makes the values of an exit whose stores have been performed.
void takeExit(const Exit &exit, const Registers &registers, DeoptState &deopt);

/// Calls a Python function with a dummy for every parameter, to get a frame that is then
/// overwritten.
PyObject *callWithPlaceholders(PyObject *function);

} // namespace sot
