#pragma once

#include "graph/ir/layout.h"
#include "graph/module/affine.h"

namespace sot::graph {

/// What fusion needs to know about a node's surroundings. All numbers are estimates.
struct Traits {
  /// Set if the node is an Input or a strided view of one.
  std::optional<MemRef> inInput;
  LayoutHint layout;
  double elements = 0;
  /// The number of elements in the biggest loop nest that computing it takes.
  double span = 0;
  /// The cost of computing one element from what surely lies in memory.
  double weight = 0;
  /// A Bloom filter of the non-scalar inputs that it depends on.
  uint64_t sources = 0;
  /// The number of operands that refer to it, plus one if it is stored.
  unsigned uses = 0;
  /// All its operands are laid out as it is, so that one loop can run over them.
  bool isFlat = false;
  /// It may raise a floating-point exception, and its users do not need all its elements.
  bool wouldHideExceptions = false;
  /// It is stored, by a nest that none of its users is in.
  bool needsOwnNest = false;
};

std::vector<Traits> findTraits(const Graph &graph);

/// Whether `reduction` is short enough to be written out.
bool isUnrolled(const Graph &graph, const Node &reduction);

} // namespace sot::graph
