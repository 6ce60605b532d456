#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace sot::graph {

/// Integer arithmetic on a run's symbols, as plain data. Each step gives one value.
struct Formula {
  /// Div and Mod are Python's.
  enum Operator : uint8_t { Constant, Symbol, Div, Mod, Min, Max, Add, Mul };
  struct Step {
    Operator op;
    /// The numbers of two earlier steps. A constant or a symbol's number stands in `left`.
    int64_t left, right;
  };
  std::vector<Step> steps;

  /// Gives nothing on overflow or a zero divisor.
  static std::optional<int64_t> apply(Operator op, int64_t a, int64_t b);

  /// Fills in a value for each step. False if one has none, or needs a symbol that is missing.
  bool evaluate(std::span<const int64_t> symbols, int64_t *values) const;
  /// The value of the last step.
  std::optional<int64_t> evaluate(std::span<const int64_t> symbols) const;
};

} // namespace sot::graph
