// When recording, compiling and replaying pay. Counts decide, not clocks, so that runs repeat.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// From one starting place.
constexpr int mostRecordings = 64;
/// After so many, sizes that exceed a segment's limits make do with its steps. Some kernels suit
/// one size alone.
constexpr int mostRecordingsForSizes = 8;

/// Notices when code that was given up is handed larger tensors than it was judged on.
class Retrial {
public:
  /// Notes what a recording, which sets the prices, is made for.
  void noteRecording(PyObject *function, Objects values);
  /// Counts a run in CPython. Looking costs time, so it is done for a few of them only.
  bool wantsLook() { return --untilLook <= 0; }
  bool findsGrowth(PyObject *function, Objects values);

private:
  /// Of the values themselves, and of all that is near them and the function.
  int scale = 0, nearbyScale = 0;
  int retrials = 0, untilLook = 0;
  int64_t looks = 0;
};

/// These count in interpreted instructions of 10 ns. The savings are for a run to the ordinary
/// exit.
/// @{
int64_t costOfReplay(const Segment &segment, const DeoptState &deopt);
int64_t savingsOfReplay(const Segment &segment, bool isInLoop);
/// @}

/// Weighs what a function's segments save against what they cost.
class Account {
public:
  void addRun(int64_t gain) {
    balance += gain;
    sinceRecording += gain;
    ++entries;
  }
  void addRecording(int64_t instructions, int64_t calls) {
    balance -= instructions;
    sinceRecording = 0;
    recordedAt = calls;
    ++entries;
  }
  int64_t gain() const { return balance; }
  /// Judged after a hundred calls that have recorded nothing, or else after a thousand; sooner if
  /// they run through very many segments.
  bool loses(int64_t calls) const {
    constexpr int64_t steadyCalls = 100, weightOfCall = 20, enoughToJudge = 20'000;
    return balance < opening && ((sinceRecording < 0 && calls - recordedAt > steadyCalls) ||
                                 entries + (calls - openedAt) * weightOfCall > enoughToJudge);
  }
  void reopen(int64_t calls) {
    opening = balance;
    entries = sinceRecording = 0;
    openedAt = recordedAt = calls;
  }

private:
  int64_t balance = 0, opening = 0, entries = 0, sinceRecording = 0;
  int64_t openedAt = 0, recordedAt = 0; ///< Numbers of calls.
};

/// For a starting place in a loop. CPython would keep a frame to its end, so this weighs all that
/// frames have gained from their first visit on.
class LoopAccount {
public:
  /// A frame that is still running needs a larger loss, since what follows the loop may repay it.
  bool loses(int64_t gainOfFrame) const {
    constexpr int64_t toleratedInAll = 25'000, toleratedInFrame = 100'000;
    return balance < -toleratedInAll || balance + gainOfFrame < -toleratedInFrame;
  }
  void addFrame(int64_t gain) { balance += gain; }
  /// Counts a visit. True once, when there have been enough to think of a native loop.
  bool isBusy(bool isEager) {
    constexpr int64_t manyVisits = 16;
    return ++visits == (isEager ? 1 : manyVisits);
  }

private:
  int64_t balance = 0, visits = 0;
};

/// Whether the body of a loop handles so few scalars that no machine code could pay for starting
/// it.
bool isSlightBody(const Segment &segment);

inline bool isLargeEnoughToCompile(const Segment &segment) {
  return segment.tensorCalls >= settings.minGraphSize && !segment.isSlight;
}

/// A segment that mostly fails only does its work twice. Skipped runs count too, so it is retried.
inline bool mostlyFails(const Segment &segment) {
  constexpr int64_t tolerated = 16;
  return segment.failures > tolerated && segment.failures * 2 > segment.runs;
}

/// Such as one for a slice of length 1, which only a step can tell from the longer ones.
inline bool mostlyRestarts(const Segment &segment) {
  constexpr int64_t tolerated = 4;
  return segment.restarts > tolerated && segment.restarts * 2 > segment.runs;
}

inline bool keepsConflicting(const Segment &segment) {
  constexpr int64_t toleratedRuns = 16;
  return segment.conflicts > 1 && segment.conflicts * toleratedRuns > segment.runs;
}

} // namespace sot
