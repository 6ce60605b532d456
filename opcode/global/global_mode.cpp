#include "opcode/global/global_mode.h"

#include "opcode/cpython/back_edges.h"
#include "opcode/cpython/fault.h"
#include "opcode/cpython/native_thread.h"
#include "opcode/cpython/skip.h"
#include "opcode/cpython/watch.h"
#include "opcode/global/allocations.h"
#include "opcode/global/running_loops.h"
#include "opcode/global/state.h"
#include "opcode/replay/translated.h"

#include <llvm/Support/SaveAndRestore.h>

#include <bit>

namespace sot::global {

namespace {

/// The frames that may pass through the hook before it sleeps, unless translations earn more. A
/// function that is new gets many, since its next call may be far off.
constexpr int64_t framesForNew = 30'000, framesForKnown = 2'000, mostFrames = 1'000'000;
constexpr int64_t callsWhileNew = 8;
/// While the hook sleeps. A prime, so that it falls on all parts of a loop.
constexpr int64_t tensorsPerSample = 251;
/// Hooked frames take C stack, and translated ones need room for the engine's own calls.
constexpr int deepestHooked = 48, deepestStack = 256, recursionNeeded = 200;
/// A function that makes a single tensor has nothing to fuse.
constexpr int64_t fewestTensors = 2;
/// The overhead that tells PyTorch and Paddle from NumPy.
constexpr int64_t costlyCall = 200;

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

/// Nothing but code with costly calls is worth a long look while the account is in debt.
int64_t framesForNewCode(int64_t overhead) {
  constexpr int64_t framesPerOverhead = 75;
  return shared.budget.isInDebt()
             ? shared.budget.framesOfLook(std::min(framesPerOverhead * overhead, framesForNew))
             : framesForNew;
}

/// Credits a stretch of tensors to the running candidates. True if one has become worth a look.
bool sampleStack() {
  int depth = 0;
  bool isDue = false, isNew = false;
  forEachRunningFrame([&](Frame frame) {
    Profile *profile = profileOf(frame);
    if (!profile) return false;
    isNew |= !profile->makesTensors;
    profile->tensors = (isNew ? 0 : profile->tensors) + tensorsPerSample;
    if (profile->role == Profile::Candidate && profile->tensors >= profile->dueAt) {
      profile->dueAt = 2 * profile->tensors;
      isDue = true;
    }
    return ++depth < deepestHooked;
  });
  return isDue;
}

struct Waking {
  int64_t frames = 0;       ///< For another look; zero to sleep on.
  int64_t tensorsAhead = 1; ///< Until the next attempt.
};

/// There is another look if the last one paid, or else ever more rarely for each function.
Waking tryWaking(Thread &thread, int64_t overhead) {
  constexpr int64_t growth = 16, longestWait = 1 << 18, wellKnown = 512, longestPause = 16;
  if (shared.earned >= framesForKnown) return {framesForKnown};
  const int64_t samples = thread.work.tensors / tensorsPerSample;
  if (std::exchange(thread.stackSamples, samples) != samples && sampleStack())
    return {framesForNewCode(overhead)};
  Waking waking;
  forEachRunningFrame([&](Frame frame) {
    Profile *profile = frame.code()->co_flags & CO_OPTIMIZED ? profileOf(frame) : nullptr;
    if (!profile) return false;
    if (++profile->samples >= profile->wakesAt) {
      waking.frames = profile->wakesAt == 1 ? framesForNewCode(overhead)
                                            : shared.budget.framesOfLook(framesForKnown);
      profile->wakesAt += std::min(profile->wakesAt * growth, longestWait);
    } else if (profile->samples > wellKnown && overhead < costlyCall && !isWatchingLoop()) {
      // Beside a call on a small array, even counting takes time.
      waking.tensorsAhead += profile->samples % longestPause;
    }
    return false;
  });
  return waking;
}

void noteTensorsIn(Profile &profile) {
  thisThread.work.discoveries += !std::exchange(profile.makesTensors, true);
}

int64_t onTensors(int64_t overhead, int64_t count) {
  constexpr int64_t pauseAfterRefusal = 16;
  Thread &thread = thisThread;
  thread.work.tensors += count;
  thread.work.overhead += count * overhead;
  if (!thread.sealed && (thread.untilSample -= count * overhead) <= 0) {
    thread.untilSample = settings.translateAll ? 0 : thread.untilSample + overheadPerSample;
    sampleLoops();
  }
  if (thread.sealed || thread.armedIn == shared.epoch || thread.depth >= deepestHooked ||
      thread.work.tensors < thread.quietUntil)
    return 1;
  const Waking waking = shared.frames > 0 ? Waking{shared.frames} : tryWaking(thread, overhead);
  if (waking.frames == 0) return waking.tensorsAhead;
  if (surveyStack()) {
    if (std::exchange(shared.frames, waking.frames) == 0) shared.earned = 0;
    setArmed(thread, true);
  } else {
    thread.quietUntil = thread.work.tensors + pauseAfterRefusal;
  }
  return 1;
}

int64_t onScalars(int64_t overhead, int64_t batches) {
  thisThread.work.scalarBatches += batches;
  onTensors(overhead, batches);
  return 1;
}

PyObject *runTranslated(Thread &thread, Profile &profile, Frame frame) {
  // The switch may be turned off during the call, and the code may die with the frame.
  PyCodeObject *code = frame.code();
  const Object translated = Object::steal(tryCall(profile.translated, {})), keep = share(code);
  if (translated == Py_None) {
    // It has died with its globals, and the code has been given others.
    profile = {.role = Profile::Candidate, .generation = profile.generation, .entersLoops = true};
    return frame.evaluate(false);
  }
  Translation &translation = *profile.translation;
  const Unwatched unwatched;
  const Work before = thread.work;
  PyObject *result = nullptr;
  const int64_t gain =
      shared.budget.settle(profile, translation, [&] { result = runFrame(translated, frame); });
  thread.work = before;
  ++thread.work.translatedCalls;
  thread.work.translatedTensors += profile.tensorsPerCall;
  if (!Watcher::current || profile.translation != &translation) return result;
  if (translation.gainsNothing()) {
    profile.role = Profile::Passing;
    profile.entersLoops = false;
    ++translation.counts.fallbacks;
    const Counts &counts = translation.counts;
    const char *why = 2 * counts.cacheHits < counts.calls ? "the cache serves few calls"
                                                          : "too little tensor work";
    translation.note({Event::Fallback, {Category::NoGain, why}, {{keep, code->co_firstlineno}}},
                     &profile);
  }
  if (const int64_t earned = gain / costOfHook; earned > 0) {
    shared.frames = std::min(shared.frames + earned, mostFrames);
    shared.earned += earned;
  }
  return result;
}

/// The module whose `forward` a new frame runs, or null.
const void *layerOf(Frame frame) {
  PyCodeObject *code = frame.code();
  if (code->co_name != SOT_NAME("forward") || code->co_argcount == 0) return nullptr;
  return itemsOf(code->co_localsplusnames)[0] == SOT_NAME("self") ? frame.slot(0) : nullptr;
}

bool isHot(Profile &profile, Frame frame) {
  constexpr int64_t fewestRepeats = 4, mostLayers = 256;
  const Profile::Streak &streak = profile.streak;
  if (settings.translateAll) return streak.calls > 0;
  return (streak.repeats >= fewestRepeats || streak.calls > mostLayers) &&
         shared.budget.admits(profile, frame);
}

/// Runs the frame in CPython, with the hook only if it is known to lead to tensors.
PyObject *runCounted(Thread &thread, Profile &profile, Frame frame, bool throwing) {
  const Object keep = share(frame.code());
  const bool counts = profile.role == Profile::Candidate;
  // Recursion and other threads change the streak meanwhile.
  Profile::Streak streak =
      profile.streak.caller == thread.caller ? profile.streak : Profile::Streak{};
  const void *receiver = counts ? layerOf(frame) : nullptr;
  const Work before = thread.work;
  PyObject *result = nullptr;
  {
    const llvm::SaveAndRestore depth(thread.depth, thread.depth + 1);
    // Glue is slow to become worth translating, so what it calls once does not wait for that.
    const bool goesFirst = counts && !profile.isGlue;
    const llvm::SaveAndRestore caller(thread.caller,
                                      goesFirst ? ++shared.candidateCalls : thread.caller);
    const bool wasArmed = setArmed(thread, profile.makesTensors && thread.depth < deepestHooked);
    result = frame.evaluate(throwing);
    if (wasArmed) setArmed(thread, true);
  }
  const Work work = thread.work - before;
  const int64_t tensors = work.tensors + work.translatedTensors;
  if (tensors > 0) noteTensorsIn(profile);
  if (counts) thread.work.delegated = before.delegated + work.tensors;
  // It is no news once the hook has watched it for a while.
  if (tensors > 0 && ++profile.watched == 2 * callsWhileNew)
    profile.wakesAt = std::max(profile.wakesAt, profile.samples + tensorsPerSample);
  if (!counts || !result || tensors < fewestTensors) return result;
  // What leads to new code, as a test runner does, or to much more or less work, has not repeated.
  const auto [fewer, more] = std::minmax(tensors, profile.tensorsPerCall);
  if (work.discoveries > 0 || more > 4 * fewer) streak = {};
  streak.caller = thread.caller;
  ++streak.calls;
  if (receiver == streak.receiver || streak.calls == 1) ++streak.repeats;
  // The one to wait for changes ever more rarely, so that any cycle of receivers is found.
  if (std::has_single_bit(static_cast<uint64_t>(streak.calls))) streak.receiver = receiver;
  profile.streak = streak;
  Budget::count(profile, work);
  if (profile.calls == 2 && streak.calls == 2) lookAtCallingLoop();
  if (profile.calls <= callsWhileNew && shared.frames > 0)
    shared.frames = std::max(shared.frames, framesForNewCode(profile.lossPerCall / tensors));
  return result;
}

class Switch final : public Watcher {
public:
  bool suspend() override {
    Thread &thread = thisThread;
    if (++thread.sealed == 1) pauseBackEdges(true);
    return setArmed(thread, false);
  }

  void resume(bool wasArmed) override {
    Thread &thread = thisThread;
    if (--thread.sealed == 0) pauseBackEdges(false);
    if (wasArmed) setArmed(thread, true);
  }

  PyObject *onFrame(Frame frame, bool throwing) noexcept override {
    // Another thread keeps the hook here, where it may use up the C stack.
    Thread &thread = thisThread;
    if (shared.frames <= 1 || thread.depth >= 2 * deepestHooked) {
      sleep();
      return frame.evaluate(throwing);
    }
    --shared.frames;
    shared.budget.charge(costOfHook);
    Profile *profile = thread.sealed ? nullptr : profileOf(frame);
    if (!profile || profile->role == Profile::Sealed) {
      const Unwatched unwatched;
      const llvm::SaveAndRestore depth(thread.depth, thread.depth + 1);
      return frame.evaluate(throwing);
    }
    const bool promotes = profile->role == Profile::Candidate && isHot(*profile, frame);
    if ((promotes || profile->role == Profile::Translated) && !throwing && mayTranslate()) {
      if (promotes && !promote(*profile, frame)) return frame.evaluate(true);
      if (profile->role == Profile::Translated) return runTranslated(thread, *profile, frame);
    }
    return runCounted(thread, *profile, frame, throwing);
  }
};

} // namespace

bool surveyStack() {
  int depth = 0;
  bool allows = true;
  forEachRunningFrame([&](Frame frame) {
    Profile *profile = profileOf(frame);
    if (profile) noteTensorsIn(*profile);
    return allows = profile && profile->role != Profile::Sealed && ++depth < deepestStack;
  });
  return allows;
}

bool mayTranslate() {
  return !settings.disabled && recursionRemaining() > recursionNeeded && !isTraced() &&
         Py_IsInitialized() && NativeThread::enter().stackRoom() == StackRoom::Ample;
}

bool promote(Profile &profile, Frame frame) {
  if (isSkipped(frame.code())) {
    profile.role = Profile::Sealed;
    return true;
  }
  if (profile.translation) {
    profile.role = Profile::Translated;
    return true;
  }
  const Unwatched unwatched;
  const unsigned generation = profileOf(frame)->generation;
  profile.role = Profile::Passing; // For other threads, and if this fails.
  const Object translate = share(shared.translate);
  const Object translated = Object::steal(tryCall(translate, {frame.function()}));
  if (!translated) {
    if (isInterruption()) return false;
    reportFault("a hot function could not be wrapped: " + describeObject(takeException()));
  } else if (Translation *translation = translationOf(translated);
             translation && Watcher::current && profileOf(frame)->generation == generation) {
    profile.translated = Object::steal(PyWeakref_NewRef(translated, nullptr));
    if (!profile.translated) return false;
    profile.role = Profile::Translated;
    profile.translation = translation;
    translation->options.heedsStrictMode = false;
    translation->sponsor = &shared.budget.sponsor();
  }
  return true;
}

} // namespace sot::global

namespace sot {

using global::shared;

void startGlobalMode(PyObject *translate) {
  static global::Switch watcher;
  prepareBackEdges();
  Py_XSETREF(shared.translate, Py_NewRef(translate));
  Watcher::current = &watcher;
  shared.budget.open();
}

void stopGlobalMode() {
  Watcher::current = nullptr;
  unwatchAllocations();
  unwatchBackEdges();
  global::sleep();
  forgetProfiles();
  shared.budget.close();
  Py_CLEAR(shared.translate);
}

void watchTensorType(PyTypeObject *type, int64_t overhead) {
  if (!Watcher::current) return;
  watchAllocations(type, global::onTensors, overhead);
  if (overhead >= global::costlyCall) shared.budget.expectModels();
}

void watchElements(PyTypeObject *array, Objects scalars, int64_t overhead) {
  if (!Watcher::current) return;
  const int64_t weight = overhead * scalarsPerBatch;
  for (PyObject *type : scalars)
    watchAllocations(asType(type), global::onScalars, weight, scalarsPerBatch);
  watchStores(array, global::onScalars, weight, scalarsPerBatch);
}

} // namespace sot
