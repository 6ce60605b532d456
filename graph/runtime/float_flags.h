#pragma once

#include "graph/runtime/executable.h"

#include <cfenv>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// This thread's sticky floating-point flags, as Trap bits, and its rounding and flushing modes.

namespace sot::graph {

inline unsigned trapsOf(int flags) {
  return ((flags & FE_DIVBYZERO) ? TrapDivide : 0) | ((flags & FE_OVERFLOW) ? TrapOverflow : 0) |
         ((flags & FE_UNDERFLOW) ? TrapUnderflow : 0) | ((flags & FE_INVALID) ? TrapInvalid : 0);
}

#ifdef __x86_64__
// The C library also visits the x87 unit, which is slow and which kernels do not use. The flags of
// MXCSR have the values of the FE_ macros.
inline unsigned raisedTraps() { return trapsOf(static_cast<int>(_mm_getcsr())); }
inline void clearAllTraps() { _mm_setcsr(_mm_getcsr() & ~(FE_ALL_EXCEPT & ~FE_INEXACT)); }

using FloatMode = unsigned;
inline constexpr unsigned kMxcsrFlags = 0x3f;
inline FloatMode floatMode() { return _mm_getcsr() & ~kMxcsrFlags; }
inline void setFloatMode(FloatMode mode) {
  if (floatMode() != mode) _mm_setcsr((_mm_getcsr() & kMxcsrFlags) | mode);
}
#else
inline unsigned raisedTraps() { return trapsOf(std::fetestexcept(FE_ALL_EXCEPT)); }
inline void clearAllTraps() { std::feclearexcept(FE_ALL_EXCEPT); }

using FloatMode = femode_t;
inline FloatMode floatMode() {
  FloatMode mode;
  fegetmode(&mode);
  return mode;
}
inline void setFloatMode(const FloatMode &mode) { fesetmode(&mode); }
#endif

/// Writing the flags costs much more than reading them.
inline void clearTraps(unsigned traps) {
  if ((raisedTraps() & traps) != 0) clearAllTraps();
}

} // namespace sot::graph
