// The segments of one translated function, by the place where they start.
#pragma once

#include "opcode/segment/segment.h"

#include <llvm/ADT/DenseMap.h>

namespace sot {

/// Remembers the values seen at each place of the heap, to tell which of them change.
class History {
public:
  /// Notes a value. True from the first time that it differs from the one before.
  bool varies(uint64_t place, uint64_t value) {
    Seen &seen = places.try_emplace(place >> 1, Seen{value}).first->second;
    return seen.varies |= seen.value != value;
  }

private:
  struct Seen {
    uint64_t value = 0;
    bool varies = false;
  };
  llvm::DenseMap<uint64_t, Seen> places;
};

/// Everything learnt about one starting place.
///
/// A *point* names an instruction by the whole path from that place to it, so what is learnt
/// about a shared helper in one caller does not spoil the others.
struct Entry {
  Object code;
  int position = 0;
  Segment *first = nullptr;
  std::vector<std::unique_ptr<Segment>> segments;
  int recordings = 0;
  History history;
  llvm::DenseSet<uint64_t> breakPoints;  ///< Points at which a recording must end.
  llvm::DenseSet<uint64_t> looseResults; ///< Steps whose sizes must not be guessed again.
  llvm::DenseSet<uint64_t> missedPoints; ///< Points at which an `lru_cache` has missed.
  llvm::DenseSet<uint64_t> warningSteps; ///< Steps that have warned in a replay.
  /// Steps after which a recording ends, since what is read next has changed while they ran.
  llvm::DenseSet<uint64_t> contestedSteps;

  /// While one of these exists, no segment is freed.
  class Use {
  public:
    Use() = default;
    explicit Use(Entry &entry) : entry(&entry) { ++entry.users; }
    Use(Use &&other) noexcept : entry(std::exchange(other.entry, nullptr)) {}
    Use &operator=(Use &&other) noexcept {
      std::swap(entry, other.entry);
      return *this;
    }
    ~Use() {
      if (entry) --entry->users;
    }

  private:
    Entry *entry = nullptr;
  };
  int users = 0;

  void add(std::unique_ptr<Segment> segment);
  /// Frees the segments whose guards name an object that has died, and their share of the limit.
  void dropExpired();
  /// False if the entry has been divided often enough.
  bool markContested(uint64_t step);
};

class SegmentCache {
public:
  Entry &entry(PyCodeObject *code, int position);
  void forEachSegment(llvm::function_ref<void(Segment &)> visit);
  int traverse(visitproc visit, void *argument) const;

  /// Loops that are too long to unroll, by their closing jump.
  llvm::DenseSet<const Instruction *> cutLoops;

private:
  llvm::DenseMap<std::pair<PyCodeObject *, int>, Entry *> index;
  std::vector<std::unique_ptr<Entry>> entries;
};

} // namespace sot
