#pragma once

#include <string>

namespace sot::graph {

/// What LLVM is to generate code for.
struct Processor {
  std::string triple, cpu, features;
  unsigned vectorBytes = 16;
  bool hasFma = false;
  bool hasAvx512 = false;
  /// Whether instructions convert between f16 and f32.
  bool convertsHalves = false;
};

} // namespace sot::graph
