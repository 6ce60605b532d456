#include "graph/ir/literal.h"

#include <fmt/format.h>

#include <cmath>

namespace sot::graph {

std::optional<int64_t> convertFloat(DType dtype, double value) {
  if (isFloat(dtype)) return floatLiteral(dtype, value);
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  const bool isSigned = isSignedInteger(dtype);
  const double whole = std::trunc(value);
  const double limit = std::ldexp(1.0, 8 * itemSize(dtype) - (isSigned ? 1 : 0));
  if (std::isnan(whole) || whole >= limit || whole < (isSigned ? -limit : 0)) return std::nullopt;
  return isSigned ? static_cast<int64_t>(whole)
                  : static_cast<int64_t>(static_cast<uint64_t>(whole));
}

int64_t identityLiteral(Op reduction, DType dtype) {
  if (reduction == Op::ReduceSum) return convertInteger(dtype, 0, true);
  if (reduction == Op::ReduceProd) return convertInteger(dtype, 1, true);
  const bool highest = reduction == Op::ReduceMin;
  if (isFloat(dtype)) return floatLiteral(dtype, highest ? HUGE_VAL : -HUGE_VAL);
  const uint64_t lowest = isSignedInteger(dtype) ? uint64_t{1} << (8 * itemSize(dtype) - 1) : 0;
  return integerLiteral(dtype, highest ? lowest - 1 : lowest);
}

std::string literalText(DType dtype, int64_t literal) {
  if (dtype == DType::F32) return fmt::to_string(static_cast<float>(literalAsFloat(literal)));
  if (dtype == DType::F64) return fmt::to_string(literalAsFloat(literal));
  if (dtype == DType::U64) return std::to_string(static_cast<uint64_t>(literal));
  return std::to_string(literal);
}

} // namespace sot::graph
