#pragma once

#include "graph/ir/graph.h"

#include <array>

namespace sot::graph {

/// How a window moves along one axis of an image.
struct WindowAxis {
  int64_t taps = 1, stride = 1, dilation = 1;
  /// The padding in front. That behind follows from the number of positions.
  int64_t before = 0;

  int64_t span() const { return (taps - 1) * dilation + 1; }
};

/// Down, and across.
using Window = std::array<WindowAxis, 2>;

inline constexpr int64_t kMaxWindowTaps = 1024;

/// The window of a Conv or a MaxPool, whose `ints` begin with the fields of both axes.
inline Window windowOf(const Node &node) {
  const auto &ints = node.ints;
  return {{{ints[0], ints[1], ints[2], ints[3]}, {ints[4], ints[5], ints[6], ints[7]}}};
}

} // namespace sot::graph
