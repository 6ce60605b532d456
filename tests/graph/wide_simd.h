#pragma once

#include "graph/runtime/library/simd.h"

#include <utility>

namespace sot::graph::test {

extern const library::Simd kWideSimd;

/// Calls `check` with the host's inner loops, and with those for 16 lanes.
template <typename Check> void atEachWidth(Check check) {
  check();
  const library::Simd *host = std::exchange(library::activeSimd(), &kWideSimd);
  check();
  library::activeSimd() = host;
}

} // namespace sot::graph::test
