#pragma once

#include "graph/runtime/library/simd.h"

#include <utility>

namespace sot::graph::test {

extern const library::Simd kWideSimd;

/// Calls `check` with the host's inner loops, with those for 16 lanes, and with the host's as a
/// processor that multiplies no pairs would run them.
template <typename Check> void atEachWidth(Check check) {
  check();
  const library::Simd *host = std::exchange(library::activeSimd(), &kWideSimd);
  check();
  library::Simd widening = *host;
  library::activeSimd() = &widening;
  if (std::exchange(widening.pairs, nullptr)) check();
  library::activeSimd() = host;
}

} // namespace sot::graph::test
