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

  void add(std::unique_ptr<Segment> segment);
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
