#pragma once

#include "graph/fusion/nest.h"
#include "graph/fusion/traits.h"

#include <deque>

namespace sot::graph {

/// Nests are numbered backwards: one with a greater number runs earlier.
using NestId = size_t;

/// The nests that are being formed, and the choice of which one takes a new statement.
class NestSet {
public:
  explicit NestSet(const Graph &graph) : graph_(graph) {}

  Nest &operator[](NestId id) { return entries_[id].nest; }
  const Nest &operator[](NestId id) const { return entries_[id].nest; }
  size_t size() const { return entries_.size(); }

  /// Whether it is worth sharing among threads, which needs a single outermost loop.
  bool isLarge(NestId id) const { return entries_[id].isLarge; }
  bool isFull(NestId id) const;
  bool takesStatement(NestId id) const;

  /// Loops that visit each element once: in each iteration, one for each of `indices`.
  struct Visit {
    NestId nest;
    VarId loop;
    llvm::SmallVector<Index, 1> indices;
  };
  /// Finds loops over `node` in a nest numbered `least` or higher, preferring one that reads the
  /// same inputs. They follow the strides of `target` if it has any.
  Visit visit(const Node &node, const Traits &traits, const MemRef &target, NestId least);

  /// Adds a nest that runs before all others so far, and that `visit` never picks.
  NestId addClosed(Nest nest);

  /// The nests in the order of execution.
  std::vector<Nest> take();

private:
  struct Entry {
    Nest nest;
    /// Of the loops of its first statement.
    Shape extents;
    uint64_t sources = 0;
    bool isLarge = false, transposes = false;
  };

  bool canShare(const Entry &entry, const Shape &extents) const;
  /// A nest that stores the neighbours of the elements of `target`, and so can fill whole vectors.
  std::optional<NestId> findInterleaving(const MemRef &target, const Shape &extents,
                                         NestId oldest) const;
  NestId choose(const Traits &traits, const MemRef &target, const Shape &extents, bool transposes,
                NestId least);

  const Graph &graph_;
  std::deque<Entry> entries_;
};

} // namespace sot::graph
