// When recording, compiling and replaying pay. Counts decide, not clocks, so that runs repeat.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// From one starting place.
constexpr int mostRecordings = 64;

/// Weighs what a function's segments save against what they cost, in interpreted instructions.
class Account {
public:
  void addReplay(const Segment &segment, size_t frames) {
    constexpr int64_t perSegment = 15, perFrame = 30, perGuard = 2;
    balance += segment.instructionCount + (segment.plan ? segment.plan->savings : 0) - perSegment -
               perFrame * static_cast<int64_t>(frames) - perGuard * std::ssize(segment.guards);
    ++entries;
  }
  void addRecording(int64_t instructions) {
    balance -= instructions;
    ++entries;
  }
  int64_t gain() const { return balance; }
  /// Judged after a thousand calls, or sooner if they run through very many segments.
  bool loses(int64_t calls) const {
    constexpr int64_t weightOfCall = 20, enoughToJudge = 20'000;
    return balance < 0 && entries + calls * weightOfCall > enoughToJudge;
  }

private:
  int64_t balance = 0, entries = 0;
};

inline bool isLargeEnoughToCompile(const Segment &segment) {
  return segment.tensorCalls >= settings.minGraphSize;
}

/// A segment that mostly fails only does its work twice. Skipped runs count too, so it is retried.
inline bool mostlyFails(const Segment &segment) {
  constexpr int64_t tolerated = 16;
  return segment.failures > tolerated && segment.failures * 2 > segment.runs;
}

inline bool keepsConflicting(const Segment &segment) {
  constexpr int64_t toleratedRuns = 16;
  return segment.conflicts > 1 && segment.conflicts * toleratedRuns > segment.runs;
}

} // namespace sot
