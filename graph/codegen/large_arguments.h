// Slow and exact ways for the scalars that the C library takes where there is one.
#pragma once

#include "graph/codegen/real.h"

namespace sot::graph::reals {

/// For an f64 angle of at least 2^17: what is left after the nearest number of quarter turns, and
/// an i64 with that number in its low two bits.
Values lessManyQuarterTurns(Real angle);

/// C's fmod of two finite numbers, of which the first is not negative and the second is positive.
Real longRemainder(Real size, Real divisor);

} // namespace sot::graph::reals
