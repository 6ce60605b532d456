#pragma once

#include <span>

namespace sot::graph {

struct ExpConstants {
  int mantissaBits, bias;
  /// Outside these, the result has overflowed, or is so far below the subnormal numbers that it
  /// underflows without the processor's slow path.
  double lowest, highest;
  /// ln 2 in two parts; multiples of the first are exact.
  double ln2High, ln2Low;
  /// exp on [-ln 2 / 2, ln 2 / 2]: 1 + r + r^2 * (a Chebyshev fit).
  std::span<const double> series;
};

inline constexpr double kExpSeries32[] = {
    0.0013926213, 0.008363203, 0.041666556, 0.16666576, 0.5, 1, 1};
inline constexpr double kExpSeries64[] = {2.5100424157005067e-08,
                                          2.7620138719733994e-07,
                                          2.7557268378684192e-06,
                                          2.480152119021773e-05,
                                          0.00019841269863105968,
                                          0.0013888888917281794,
                                          0.008333333333330051,
                                          0.04166666666662399,
                                          0.16666666666666669,
                                          0.5000000000000001,
                                          1,
                                          1};
inline constexpr ExpConstants kExp32{23,          127, -170, 89, 0x1.62ep-1, 3.1946184945309415e-05,
                                     kExpSeries32};
inline constexpr ExpConstants kExp64{
    52, 1023, -1400, 710, 0x1.62e42feep-1, 1.9082149292705877e-10, kExpSeries64};

} // namespace sot::graph
