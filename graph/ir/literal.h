#pragma once

#include "graph/ir/ops.h"

#include <bit>
#include <string>

namespace sot::graph {

// A constant of any dtype is held in an int64: an integer extended as its dtype says, a Bool as 0
// or 1, and a float of either width as the bits of the equal double.

inline double literalAsFloat(int64_t literal) { return std::bit_cast<double>(literal); }

inline int64_t floatLiteral(DType dtype, double value) {
  return std::bit_cast<int64_t>(dtype == DType::F32 ? static_cast<float>(value) : value);
}

/// Wraps `bits` around to an integer dtype, or tests it for Bool.
inline int64_t integerLiteral(DType dtype, uint64_t bits) {
  if (dtype == DType::Bool) return bits != 0 ? 1 : 0;
  const int unused = 64 - 8 * itemSize(dtype);
  if (isSignedInteger(dtype)) return static_cast<int64_t>(bits << unused) >> unused;
  return static_cast<int64_t>(bits << unused >> unused);
}

/// Converts an i64 or a u64 to any dtype, rounding once.
inline int64_t convertInteger(DType dtype, uint64_t bits, bool isSigned) {
  const auto value = static_cast<int64_t>(bits);
  if (dtype == DType::F32)
    return floatLiteral(dtype, isSigned ? static_cast<float>(value) : static_cast<float>(bits));
  if (dtype == DType::F64)
    return floatLiteral(dtype, isSigned ? static_cast<double>(value) : static_cast<double>(bits));
  return integerLiteral(dtype, bits);
}

/// Converts a float to any dtype. Gives nothing outside the range of an integer dtype.
std::optional<int64_t> convertFloat(DType dtype, double value);

/// The value that a reduction starts from.
int64_t identityLiteral(Op reduction, DType dtype);

std::string literalText(DType dtype, int64_t literal);

} // namespace sot::graph
