// The segments of one translated function, by the place where they start.
#pragma once

#include "opcode/record/feedback.h"
#include "opcode/replay/policy.h"

namespace sot {

/// The segments of one starting place, and what has been learnt there.
struct Entry {
  Object code;
  int position = 0;
  Segment *first = nullptr;
  std::vector<std::unique_ptr<Segment>> segments;
  int recordings = 0;
  Feedback feedback;
  /// Only for a place in a loop.
  std::optional<LoopAccount> loop;
  /// One of its segments works on single elements of PyTorch's or Paddle's, and on nothing more.
  bool isOnElements = false;
  Retrial retrial;

  struct EndUse {
    void operator()(Entry *entry) const { --entry->users; }
  };
  /// While one of these exists, no segment is freed.
  using Use = std::unique_ptr<Entry, EndUse>;
  Use use() {
    ++users;
    return Use(this);
  }
  int users = 0;

  void add(std::unique_ptr<Segment> segment);
  /// Frees the segments whose guards name an object that has died, and their share of the limit.
  void dropExpired();
  /// Says what the nearest segment finds changed.
  std::string explainMiss(const EntryState &state);
};

class SegmentCache {
public:
  Entry &entry(PyCodeObject *code, int position);
  void forEachSegment(llvm::function_ref<void(Segment &)> visit);
  /// Forgets what was decided for smaller tensors: the accounts of loops, and the segments with
  /// symbols, whose plans are for those sizes. If `code` is given, only at the places in it.
  void reopen(PyCodeObject *code);
  int traverse(visitproc visit, void *argument) const;

  /// Loops that are not unrolled, by their first instruction.
  llvm::DenseSet<const Instruction *> cutLoops;

private:
  llvm::DenseMap<std::pair<PyCodeObject *, int>, Entry *> index;
  std::vector<std::unique_ptr<Entry>> entries;
};

} // namespace sot
