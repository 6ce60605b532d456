#pragma once

#include "graph/routines/simd.h"

#include <utility>

namespace sot::graph::test {

extern const routines::Simd kWideSimd;

/// Calls `check` with the host's inner loops, and with those for 16 lanes.
template <typename Check> void atEachWidth(Check check) {
  check();
  const routines::Simd *host = std::exchange(routines::activeSimd(), &kWideSimd);
  check();
  routines::activeSimd() = host;
}

} // namespace sot::graph::test
