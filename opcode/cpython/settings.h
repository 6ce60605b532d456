// The options of `sot/_config.py` that the engine reads. The GIL protects them.
#pragma once

#include <cstdint>

namespace sot {

struct Settings {
  /// Translated functions only call what they wrap.
  bool disabled = false;
  bool allowDynamicShape = true;
  /// Any fallback raises.
  bool strictMode = false;
  /// Translates code that gains nothing, too.
  bool translateAll = false;
  /// Machine code computes float64 arithmetic in float32.
  bool narrowsFloats = false;
  /// Calls on CUDA tensors become regions too.
  bool cudaKernels = false;
  /// Regions are compared with their steps, and the program gets the steps' results.
  bool verifiesRegions = false;
  /// Whether a report wants to hear of each step.
  bool reporting = false;
  int64_t minGraphSize = 0;
};

inline constinit Settings settings;

} // namespace sot
