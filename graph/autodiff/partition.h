#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

/// A forward and a backward program that share values through memory.
struct Passes {
  /// Its own outputs are followed by the saved values.
  Graph forward;
  /// Its own inputs are followed by the outputs of `forward`, saved values included.
  Graph backward;
  /// The size of each saved value.
  Shape savedBytes;
};

/// Chooses which values the forward pass saves and which the backward pass recomputes, so that
/// the two together take the least time.
class Partitioner {
public:
  /// `gradient` is what `differentiate` gave for `forward`, and has `inputCount` inputs. The
  /// outputs that are `kept` stay unchanged until the backward pass, which may read them for free.
  /// The `changing` inputs may be written before it, so it reads them only if they are saved.
  Partitioner(const Graph &forward, const Graph &gradient, unsigned inputCount,
              std::vector<bool> kept, std::vector<unsigned> changing = {});

  /// `byteCost` is the price of saving a byte, in the units of `OpInfo::cost`. A high one trades
  /// time for memory, and an infinite one saves nothing; it is an error if inputs change.
  Passes split(double byteCost) const;

private:
  std::vector<NodeId> chooseSaved(double byteCost) const;
  std::vector<double> computingCosts() const;

  /// The outputs of both passes. Its first `forwardSize_` nodes are those of the forward pass.
  Graph joint_;
  size_t forwardSize_ = 0;
  unsigned inputCount_;
  std::vector<bool> kept_;
  std::vector<unsigned> changing_;
};

} // namespace sot::graph
