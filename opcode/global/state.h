// What the parts of the global switch share.
#pragma once

#include "opcode/global/budget.h"

namespace sot::global {

/// Holds no pointer into the C stack, which greenlets move.
struct Thread {
  /// The thread wants the hook if this equals `Shared::epoch`.
  uint64_t armedIn = 0;
  int sealed = 0, depth = 0;
  /// Names the innermost call of a candidate.
  uint64_t caller = 0;
  Work work;
  /// The count of tensors before which no attempt is made to arm.
  int64_t quietUntil = 0;
  /// How often the stack was due to be sampled, at the latest such attempt.
  int64_t stackSamples = 0;
  /// The overhead that must pass before the running loops are next credited.
  int64_t untilSample = 0;
};

/// The GIL protects this.
struct Shared {
  PyObject *translate = nullptr;
  /// Each sleep begins an epoch, which also disarms the threads that have ended.
  uint64_t epoch = 1;
  int armedThreads = 0;
  int64_t frames = 0; ///< Zero while asleep.
  int64_t earned = 0; ///< The frames that translations have paid for since the last waking.
  uint64_t candidateCalls = 0;
  Budget budget;
};

inline constinit thread_local Thread thisThread;
inline Shared shared;

/// Catches up on the frames that began while the hook was away. False if nothing beneath them may
/// be translated.
bool surveyStack();
/// Whether this thread is in a state to run translated code.
bool mayTranslate();
/// Gives the profile a translation for the frame's code. False if a signal handler has raised
/// meanwhile, or memory has run out.
bool promote(Profile &profile, Frame frame);

} // namespace sot::global
