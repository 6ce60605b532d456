#pragma once

#include "graph/cpu/kernel.h"
#include "graph/fusion/fuse.h"

namespace sot::graph {

/// The memory that one launch moves if it reads each input and writes each output once.
class Traffic {
public:
  /// `call` launches the nest with that `number`. What is saved only to undo a failed run does not
  /// count.
  Traffic(const Graph &graph, const Fusion &fusion, size_t number, const Call &call);

  int64_t bytes(llvm::ArrayRef<int64_t> symbols) const;

private:
  /// All loads from one buffer, or all stores to it.
  struct Stream {
    BufferRef buffer;
    bool writes;
    int itemBytes;
    Shape whole;
    /// The loops of each distinct access. Together they touch no more than the whole buffer.
    llvm::SmallVector<Shape, 1> accesses;
  };

  Stream &streamOf(const Graph &graph, const Fusion &fusion, BufferRef buffer, bool writes);

  std::vector<Stream> streams_;
};

} // namespace sot::graph
