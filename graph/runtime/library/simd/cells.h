#pragma once

// The gates of recurrent layers.

#include "graph/runtime/library/simd/softmax.h"

namespace sot::graph::library {
namespace {

SOT_INLINE Vector sigmoid(Vector x) {
  const Vector power = expOfNegative(x < 0 ? x : -x);
  return (x < 0 ? power : splat(1)) / (1 + power);
}

SOT_INLINE Vector hyperbolicTangent(Vector x) {
  const Vector size = x < 0 ? -x : x, power = expOfNegative(-2 * size), square = x * x;
  const Vector far = (1 - power) / (1 + power);
  // Near zero that difference cancels, and Taylor's series is short.
  const Vector series =
      ((square * (62.F / 2835) - 17.F / 315) * square + 2.F / 15) * square - 1.F / 3;
  return size < 0.25F ? x + x * square * series : x < 0 ? -far : far;
}

inline void stepCells(Cell kind, const CellStep &step, int64_t units) {
  for (int64_t unit = 0; unit < units; unit += kLanes) {
    const int64_t count = units - unit;
    auto read = [&](Matrix gates, int gate) { return loadFirst(gates.at(gate, unit), count); };
    auto fromState = [&](int gate) { return read(step.sums, gate) + read(step.bias, gate); };
    auto total = [&](int gate) { return read(step.terms, gate) + fromState(gate); };
    Vector state = total(0);
    if (kind == Cell::Lstm) {
      const Vector cell = sigmoid(total(1)) * loadFirst(step.cell + unit, count) +
                          sigmoid(state) * hyperbolicTangent(total(2));
      storeFirst(step.cell + unit, cell, count);
      state = sigmoid(total(3)) * hyperbolicTangent(cell);
    } else if (kind == Cell::Gru) {
      const Vector fresh = hyperbolicTangent(read(step.terms, 2) + sigmoid(state) * fromState(2));
      state = (loadFirst(step.before + unit, count) - fresh) * sigmoid(total(1)) + fresh;
    } else {
      state = kind == Cell::Tanh ? hyperbolicTangent(state) : state < 0 ? Vector{} : state;
    }
    storeFirst(step.after + unit, state, count);
  }
}

} // namespace
} // namespace sot::graph::library
