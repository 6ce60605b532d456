// What earlier recordings and replays from one starting place have taught the next recording.
//
// A *point* names an instruction by the whole path from that place to it, so what is learnt about a
// shared helper in one caller does not affect the others.
#pragma once

#include <llvm/ADT/DenseSet.h>

namespace sot {

struct Instruction;

class Feedback {
public:
  /// Notes the value at a place of the heap. True from the first time that it differs from the one
  /// before.
  bool varies(uint64_t place, uint64_t value) {
    Seen &seen = places.try_emplace(place >> 1, Seen{value}).first->second;
    return seen.varies |= seen.value != value;
  }
  /// False if the code has been divided often enough.
  bool markContested(uint64_t step) {
    constexpr size_t mostCuts = 16;
    return contestedSteps.size() < mostCuts && contestedSteps.insert(step).second;
  }

  llvm::DenseSet<uint64_t> breakPoints;  ///< Points at which a recording must end.
  llvm::DenseSet<uint64_t> looseResults; ///< Steps whose sizes must not be guessed again.
  llvm::DenseSet<uint64_t> missedPoints; ///< Points at which an `lru_cache` has missed.
  llvm::DenseSet<uint64_t> warningSteps; ///< Steps that have warned in a replay.
  /// Steps after which a recording ends, since what is read next has changed while they ran.
  llvm::DenseSet<uint64_t> contestedSteps;
  /// Draws of Python numbers that a branch or a size may have depended on. They are graph breaks.
  llvm::DenseSet<const Instruction *> decisiveDraws;

private:
  struct Seen {
    uint64_t value = 0;
    bool varies = false;
  };
  llvm::DenseMap<uint64_t, Seen> places;
};

} // namespace sot
