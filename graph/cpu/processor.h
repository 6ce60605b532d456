#pragma once

#include <string>

namespace sot::graph {

/// The instruction set that kernels use: the host's, capped by SOT_MAX_ISA.
struct Processor {
  std::string triple, cpu, features;
  unsigned vectorBytes = 16;
  bool hasFma = false;
  bool hasAvx512 = false;
  /// Whether instructions convert between f16 and f32.
  bool convertsHalves = false;
};

/// Throws std::runtime_error if SOT_MAX_ISA is none of avx512, avx2 and baseline.
const Processor &hostProcessor();

/// Overrides SOT_MAX_ISA. False if `hostProcessor` has been fixed already, under another limit.
bool limitIsa(const std::string &name);

} // namespace sot::graph
