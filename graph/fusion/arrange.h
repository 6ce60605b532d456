#pragma once

#include "graph/fusion/nest.h"
#include "graph/module/module.h"

namespace sot::graph {

/// What the entry passes for a parameter: a buffer, or the run's scalar number `buffer.index`.
struct ParameterSource {
  BufferRef buffer;
  bool isScalar = false;

  static ParameterSource scalar(int64_t number) {
    return {{BufferRef::Input, static_cast<unsigned>(number)}, true};
  }
  bool operator==(const ParameterSource &) const = default;
};

struct Arrangement {
  Function function;
  std::vector<ParameterSource> sources;
};

/// Collapses loops that walk memory as one, merges equal expressions, and computes each in the
/// outermost loop that can. An expensive value that two loops over a row need goes into a Local.
Arrangement arrange(const Nest &nest, const Graph &graph);

} // namespace sot::graph
