#include "graph/runtime/formula.h"

#include "graph/runtime/small_buffer.h"

#include <algorithm>

namespace sot::graph {

std::optional<int64_t> Formula::apply(Operator op, int64_t a, int64_t b) {
  if (op == Mul) return __builtin_mul_overflow(a, b, &a) ? std::nullopt : std::optional(a);
  if (op == Add) return __builtin_add_overflow(a, b, &a) ? std::nullopt : std::optional(a);
  if (op == Min) return std::min(a, b);
  if (op == Max) return std::max(a, b);
  if (b == -1 && op == Mod) return 0;
  if (b == 0 || (b == -1 && a == INT64_MIN)) return std::nullopt;
  const bool roundedUp = a % b != 0 && (a < 0) != (b < 0);
  if (op == Div) return a / b - (roundedUp ? 1 : 0);
  return a % b + (roundedUp ? b : 0);
}

bool Formula::evaluate(std::span<const int64_t> symbols, int64_t *values) const {
  int64_t *next = values;
  for (const Step &step : steps) {
    if (step.op == Constant) {
      *next++ = step.left;
    } else if (step.op == Symbol) {
      if (step.left >= std::ssize(symbols)) return false;
      *next++ = symbols[step.left];
    } else if (const auto value = apply(step.op, values[step.left], values[step.right])) {
      *next++ = *value;
    } else {
      return false;
    }
  }
  return true;
}

std::optional<int64_t> Formula::evaluate(std::span<const int64_t> symbols) const {
  SmallBuffer values(steps.size());
  if (steps.empty() || !evaluate(symbols, values.data())) return std::nullopt;
  return values.data()[steps.size() - 1];
}

} // namespace sot::graph
