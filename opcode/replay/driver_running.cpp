// Frames that no translated call begins: those of `exec`, and those that CPython is running.
#include "opcode/replay/driver.h"

#include "opcode/cpython/back_edges.h"
#include "opcode/cpython/skip.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

bool hasLoop(PyCodeObject *code) { return llvm::is_contained(loopNestOf(code).isHead, true); }

/// A source string gives new code each time, which only a loop can pay for, and the cache keeps.
bool admitsExecuted(Translation &translation, PyCodeObject *code) {
  constexpr size_t mostCodes = 16;
  if (isSkipped(code) || makesGenerator(code)) return false;
  if (llvm::is_contained(translation.executed, asObject(code))) return true;
  if (translation.executed.size() == mostCodes || !hasLoop(code)) return false;
  translation.executed.push_back(share(code));
  return true;
}

} // namespace

PyObject *Driver::runExecuted(Frame frame) noexcept {
  bool translates = false;
  try {
    translates = translation.isLenient() && admitsExecuted(translation, frame.code());
  } catch (...) {
    PyErr_Clear();
  }
  return translates ? enter(frame, false, false) : frame.evaluate(false);
}

bool Driver::runLoop(Frame frame, int head) {
  Activation activation(frame, nullptr);
  activation.index = head;
  enteredNest = &loopNestOf(frame.code());
  enteredLoop = enteredNest->outermost[head];
  // Each iteration of a loop that was begun elsewhere is one segment.
  translation.cache.cutLoops.insert(&activation.code.instructions[enteredLoop]);
  if (activation.instruction().op != Op::ForIter)
    translation.cache.cutLoops.insert(&activation.instruction());
  const int64_t recordings = translation.counts.translations;

  Flow flow = Flow::Deoptimize;
  {
    const llvm::SaveAndRestore onTop(stack.top, &activation);
    flow = interpret(activation, false, nullptr, 0);
    settleLoops(activation);
  }
  translation.counts.cacheHits += translation.counts.translations == recordings;
  if (flow == Flow::Deoptimize) continueAt(frame, activation.instruction());
  if (flow == Flow::Return) continueByReturning(frame, std::move(stack.result));
  return flow != Flow::Reraise;
}

/// True if the frame of `runLoop` has left its loop. That ends a recording.
bool Driver::leavesLoop(const Activation &activation) {
  if (activation.caller || enteredNest->outermost[activation.index] == enteredLoop ||
      !activation.instruction().isResumable())
    return false;
  control.cut();
  return true;
}

} // namespace sot
