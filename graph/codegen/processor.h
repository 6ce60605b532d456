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
  /// Whether one rounds f32 to bf16.
  bool convertsBfloats = false;
  /// Whether kernels may call the C library. If not, they must have FMA and compute on scalars.
  bool hasMathLibrary = true;
};

} // namespace sot::graph
