// The guards read Python objects before any step runs, and other threads and signal handlers may
// change them afterwards. A replay then reads again what the program has yet to look at, so that
// it always equals some schedule of the eager program.
#pragma once

#include "opcode/cpython/activity.h"
#include "opcode/segment/segment.h"

namespace sot {

/// The reads and stores of one replay. A position is the number of steps that have run.
class Transaction {
public:
  /// `switches` is what `threadSwitches` gave before the guards ran.
  Transaction(const Segment &segment, Registers &registers, llvm::ArrayRef<Reread> rereads,
              uint64_t switches)
      : segment(segment), registers(registers), rereads(rereads), switches(switches) {
    if (!rereads.empty()) watchForPython();
  }

  /// Says that a signal handler or a finaliser may have run.
  void noteForeignCode() { disturbedSinceCheck = true; }
  /// Says that a step, or without one a region, has run, and with it perhaps such code.
  void notePiece(const Step *step = nullptr) {
    if (!rereads.empty() && canary.isDisturbed()) notePython(step);
  }

  /// Whether what the program reads after position `begin`, up to `end`, is as the guards found it.
  bool holds(int64_t begin, int64_t end) {
    if (rereads.empty()) return true;
    disturbedSinceCheck |= switches != threadSwitches();
    return (!disturbed && !disturbedSinceCheck && !ranPython) || check(begin, end);
  }
  /// After `holds` has failed: the position of the read that would have been wrong.
  int64_t conflict() const { return conflictAt; }

  /// Performs the stores of the exits up to this one.
  void commit(int exit) {
    if (exit > committed) performUpTo(exit);
  }
  int committedExit() const { return committed; }

private:
  void watchForPython();
  void notePython(const Step *step);
  bool check(int64_t begin, int64_t end);
  bool isStale(const Reread &read, int64_t begin);
  void performUpTo(int exit);

  const Segment &segment;
  Registers &registers;
  llvm::ArrayRef<Reread> rereads; ///< All of the segment's, or none.
  uint64_t switches;
  int64_t checkedAt = 0; ///< By a coarse clock, in nanoseconds.
  int committed = restart;
  FrameCanary canary;
  bool ranPython = false, disturbed = false, disturbedSinceCheck = false;
  uint32_t nextUnchecked = 0, nextOverwritten = 0;
  /// Those before `nextUnchecked` that the program may read once more.
  llvm::SmallVector<uint32_t, 0> lasting;
  int64_t conflictAt = 0;
};

/// Where a region that begins at a step should end at the latest, so that stores are seen, and
/// flags noticed, while a long computation goes on.
size_t nextCommitPoint(const Segment &segment, size_t begin);

} // namespace sot
