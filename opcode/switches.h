// Options of the whole process, which `sot/_config.py` sets. The GIL protects them.
#pragma once

namespace sot {

/// Translated functions only call what they wrap.
inline bool translationDisabled = false;
/// Machine code computes float64 arithmetic in float32.
inline bool narrowsFloats = false;

} // namespace sot
