#include "opcode/global/global_mode.h"

#include "opcode/cpython/watch.h"
#include "opcode/fault.h"
#include "opcode/global/allocations.h"
#include "opcode/global/profile.h"
#include "opcode/simulate/simulator.h"
#include "opcode/switches.h"
#include "opcode/translated.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

/// The frames that may pass through the hook before it sleeps, unless translations earn more.
constexpr int64_t framesOnWaking = 50'000, mostFrames = 1'000'000;
/// Costs, in interpreted instructions.
constexpr int64_t costOfHook = 10, costOfCompilingOp = 20'000;
/// Hooked frames take C stack, and translated ones need room for the engine's own calls.
constexpr int deepestHooked = 48, deepestStack = 256, recursionNeeded = 200;
/// A function that makes a single tensor has nothing to fuse.
constexpr int64_t fewestTensors = 2;

/// Holds no pointer into the C stack, which greenlets move.
struct Thread {
  /// The thread wants the hook if this equals `Shared::epoch`.
  uint64_t armedIn = 0;
  int sealed = 0, depth = 0;
  /// Names the innermost call of a candidate.
  uint64_t caller = 0;
  int64_t tensors = 0, translatedCalls = 0;
  /// The count of tensors before which no attempt is made to arm.
  int64_t quietUntil = 0;
};

/// The GIL protects this.
struct Shared {
  PyObject *translate = nullptr;
  /// Each sleep begins an epoch, which also disarms the threads that have ended.
  uint64_t epoch = 1;
  int armedThreads = 0;
  int64_t frames = 0; ///< Zero while asleep.
  uint64_t candidateCalls = 0;
  int unpaid = 0; ///< Translations that have cost more than they have saved.
};

thread_local Thread thisThread;
Shared shared;

/// Returns whether the thread was armed before.
bool setArmed(Thread &thread, bool armed) {
  const bool before = thread.armedIn == shared.epoch;
  armed = armed && shared.frames > 0;
  thread.armedIn = armed ? shared.epoch : 0;
  shared.armedThreads += armed - before;
  armWatcher(shared.armedThreads > 0);
  return before;
}

void sleep() {
  ++shared.epoch;
  shared.frames = shared.armedThreads = 0;
  armWatcher(false);
}

/// Whether the running function is a reason to look again. Each is one ever more rarely.
bool wakes() {
  constexpr int64_t growth = 16, longestWait = 1 << 18;
  bool waking = false;
  forEachRunningFrame([&](Frame frame) {
    Profile *profile = frame.code()->co_flags & CO_OPTIMIZED ? profileOf(frame) : nullptr;
    waking = profile && ++profile->samples >= profile->wakesAt;
    if (waking) profile->wakesAt += std::min(profile->wakesAt * growth, longestWait);
    return false;
  });
  return waking;
}

/// Frames that began while the hook was away have had no chance to seal the thread.
bool stackAllowsArming() {
  int depth = 0;
  bool allows = true;
  forEachRunningFrame([&](Frame frame) {
    const Profile *profile = profileOf(frame);
    return allows = profile && profile->role != Profile::Sealed && ++depth < deepestStack;
  });
  return allows;
}

void onTensor() {
  constexpr int64_t pauseAfterRefusal = 16;
  Thread &thread = thisThread;
  ++thread.tensors;
  if (thread.sealed || thread.armedIn == shared.epoch || thread.depth >= deepestHooked ||
      thread.tensors < thread.quietUntil || (shared.frames == 0 && !wakes()))
    return;
  if (!stackAllowsArming()) {
    thread.quietUntil = thread.tensors + pauseAfterRefusal;
    return;
  }
  if (shared.frames == 0) shared.frames = framesOnWaking;
  setArmed(thread, true);
}

/// A program whose translations do not pay gets ever fewer. A function whose callees are translated
/// already has little left to gain, and would record all of them again.
bool isHot(const Profile::Streak &streak) {
  constexpr int64_t fewestCalls = 4;
  constexpr int unpaidPerDoubling = 4, mostDoublings = 7;
  const int doublings = std::min(shared.unpaid / unpaidPerDoubling, mostDoublings);
  return streak.calls >= (fewestCalls << doublings) * (1 + streak.translatedCalls);
}

/// False if a signal handler has raised meanwhile.
bool promote(Profile &profile, Frame frame) {
  const Unwatched unwatched;
  const unsigned generation = profile.generation;
  profile.role = Profile::Passing; // For other threads, and if this fails.
  const Object translate = share(shared.translate);
  const Object translated = Object::steal(tryCall(translate, {frame.function()}));
  if (!translated) {
    if (isInterruption()) return false;
    reportFault("a hot function could not be wrapped: " + describeObject(takeException()));
  } else if (Translation *translation = translationOf(translated);
             translation && Unwatched::isOn && profileOf(frame)->generation == generation) {
    profile.role = Profile::Translated;
    profile.translation = translation;
    profile.translated = translated;
    ++shared.unpaid;
  }
  return true;
}

/// Sends a function back to CPython for good if it gains nothing, or is seldom served by its cache.
void judge(Profile &profile, Translation &translation, PyCodeObject *code, bool hasRecorded) {
  constexpr int64_t toleratedMisses = 16;
  if (hasRecorded) {
    profile.cost = 0;
    translation.cache.forEachSegment([&](const Segment &segment) {
      profile.cost += (1 + segment.tensorCalls) * costOfCompilingOp;
    });
  }
  const bool repaid = translation.gained() > profile.cost;
  shared.unpaid += std::exchange(profile.repaid, repaid) - repaid;
  const Counts &counts = translation.counts;
  const bool mostlyMisses =
      counts.calls - counts.cacheHits > std::max(toleratedMisses, counts.cacheHits);
  if (!translation.gainsNothing() && (repaid || !mostlyMisses || settings.translateAll)) return;
  profile.role = Profile::Passing;
  ++translation.counts.fallbacks;
  translation.note({Event::Fallback,
                    {Category::NoGain, mostlyMisses ? "most calls are not served by the cache"
                                                    : "too little tensor work"},
                    {{share(code), code->co_firstlineno}}},
                   &profile);
}

PyObject *runTranslated(Thread &thread, Profile &profile, Frame frame) {
  // The switch may be turned off during the call, and the code may die with the frame.
  PyCodeObject *code = frame.code();
  const Object keep[] = {share(profile.translated), share(code)};
  Translation &translation = *profile.translation;
  const int64_t gained = translation.gained(), recorded = translation.counts.translations;
  const Unwatched unwatched;
  thread.tensors += fewestTensors;
  ++thread.translatedCalls;
  PyObject *result = runFrame(profile.translated, frame);
  if (!Unwatched::isOn || profile.translation != &translation) return result;
  judge(profile, translation, code, translation.counts.translations != recorded);
  if (const int64_t earned = (translation.gained() - gained) / costOfHook; earned > 0)
    shared.frames = std::min(shared.frames + earned, mostFrames);
  return result;
}

/// Runs the frame in CPython, with the hook only if it is known to lead to tensors.
PyObject *runCounted(Thread &thread, Profile &profile, Frame frame, bool throwing) {
  const Object keep = share(frame.code());
  const bool counts = profile.role == Profile::Candidate;
  // Recursion and other threads change the streak meanwhile.
  const int64_t calls = profile.streak.caller == thread.caller ? profile.streak.calls : 0;
  const int64_t tensors = thread.tensors, translatedCalls = thread.translatedCalls;
  PyObject *result = nullptr;
  {
    const llvm::SaveAndRestore depth(thread.depth, thread.depth + 1);
    const llvm::SaveAndRestore caller(thread.caller,
                                      counts ? ++shared.candidateCalls : thread.caller);
    const bool wasArmed = setArmed(thread, profile.makesTensors && thread.depth < deepestHooked);
    result = frame.evaluate(throwing);
    if (wasArmed) setArmed(thread, true);
  }
  profile.makesTensors |= thread.tensors > tensors;
  if (counts && result && thread.tensors - tensors >= fewestTensors)
    profile.streak = {thread.caller, calls + 1, thread.translatedCalls - translatedCalls};
  return result;
}

class Watcher final : public FrameListener {
public:
  PyObject *onFrame(Frame frame, bool throwing) noexcept override {
    // Another thread keeps the hook here, where it may use up the C stack.
    Thread &thread = thisThread;
    if (shared.frames <= 1 || thread.depth >= 2 * deepestHooked) {
      sleep();
      return frame.evaluate(throwing);
    }
    --shared.frames;
    Profile *profile = thread.sealed ? nullptr : profileOf(frame);
    if (!profile || profile->role == Profile::Sealed) {
      const Unwatched unwatched;
      const llvm::SaveAndRestore depth(thread.depth, thread.depth + 1);
      return frame.evaluate(throwing);
    }
    const bool promotes = profile->role == Profile::Candidate && isHot(profile->streak);
    if ((promotes || profile->role == Profile::Translated) && !throwing && !translationDisabled &&
        recursionRemaining() > recursionNeeded && !isTraced()) {
      if (promotes && !promote(*profile, frame)) return frame.evaluate(true);
      if (profile->role == Profile::Translated) return runTranslated(thread, *profile, frame);
    }
    return runCounted(thread, *profile, frame, throwing);
  }
};

} // namespace

void startGlobalMode(PyObject *translate) {
  static Watcher watcher;
  Py_XSETREF(shared.translate, Py_NewRef(translate));
  Unwatched::isOn = true;
  setWatcher(&watcher);
}

void stopGlobalMode() {
  Unwatched::isOn = false;
  unwatchAllocations();
  sleep();
  setWatcher(nullptr);
  forgetProfiles();
  shared.unpaid = 0;
  Py_CLEAR(shared.translate);
}

void watchTensorType(PyTypeObject *type) {
  if (Unwatched::isOn) watchAllocations(type, onTensor);
}

void Unwatched::begin() {
  Thread &thread = thisThread;
  begun = true;
  ++thread.sealed;
  wasArmed = setArmed(thread, false);
}

void Unwatched::end() const {
  Thread &thread = thisThread;
  --thread.sealed;
  if (wasArmed) setArmed(thread, true);
}

} // namespace sot
