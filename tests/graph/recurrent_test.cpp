#include "graph/ir/literal.h"
#include "tests/graph/twin.h"
#include "tests/graph/wide_simd.h"

#include <cmath>

namespace sot::graph::test {
namespace {

using library::Cell;

/// Gives a unit's next hidden state, from what its input and the state give each gate.
double step(Cell kind, const double *terms, const double *sums, double before, double &cell) {
  auto gate = [&](int number) { return 1 / (1 + std::exp(-terms[number] - sums[number])); };
  switch (kind) {
  case Cell::Tanh: return std::tanh(terms[0] + sums[0]);
  case Cell::Relu: return std::max(terms[0] + sums[0], 0.0);
  case Cell::Gru: return std::lerp(std::tanh(terms[2] + gate(0) * sums[2]), before, gate(1));
  default:
    cell = gate(1) * cell + gate(0) * std::tanh(terms[2] + sums[2]);
    return gate(3) * std::tanh(cell);
  }
}

/// All inputs are positive, so that no sum cancels.
void addLayer(Twin &twin, Cell kind, int64_t steps, int64_t rows, int64_t size, double largest) {
  const int64_t gates = library::gatesOf(kind), width = gates * size;
  auto positive = [&](const Shape &shape, double most) {
    return twin.input(kF32, shape, [=](size_t i) {
      return floatLiteral(kF32, most * static_cast<double>(i * 37 % 101 + 1) / 101);
    });
  };
  const Array terms = positive({steps, rows, width}, largest), bias = positive({width}, 0.1);
  const Array weights = positive({width, size}, 1 / static_cast<double>(size));
  const Array hidden = positive({rows, size}, 1), cell = positive({rows, size}, 2);
  std::vector<int64_t> values((steps + 1) * rows * size);
  for (int64_t first = 0; first < rows * size; first += size)
    for (int64_t time = 0; time < steps; ++time)
      for (int64_t unit = 0, at = time * rows * size + first; unit < size; ++unit) {
        auto before = [&](int64_t k) {
          return literalAsFloat(time == 0 ? hidden[first + k] : values[at - rows * size + k]);
        };
        double fromInput[4] = {}, fromState[4] = {};
        for (int64_t gate = 0, row = unit; gate < gates; ++gate, row += size) {
          fromInput[gate] = literalAsFloat(terms[at * gates + row]);
          fromState[gate] = literalAsFloat(bias[row]);
          for (int64_t k = 0; k < size; ++k)
            fromState[gate] += literalAsFloat(weights[row * size + k]) * before(k);
        }
        int64_t &kept = values[steps * rows * size + first + unit];
        double state = literalAsFloat(time == 0 ? cell[first + unit] : kept);
        values[at + unit] =
            floatLiteral(kF32, step(kind, fromInput, fromState, before(unit), state));
        kept = floatLiteral(kF32, state);
      }
  const Tensor result = twin.builder.call(
      "recurrent", {terms.tensor, weights.tensor, bias.tensor, hidden.tensor, cell.tensor},
      {{"kind", {static_cast<int64_t>(kind)}}})[0];
  twin.output(twin.adopt(result, values));
}

TEST(Recurrent, TakesEachKindAtAnySize) {
  const int64_t kSizes[][3] = {{1, 1, 1}, {5, 1, 70}, {2, 5, 9}, {6, 3, 21}, {2, 51, 67}};
  for (const Cell kind : {Cell::Tanh, Cell::Relu, Cell::Gru, Cell::Lstm})
    for (const auto &[steps, rows, size] : kSizes) {
      Twin twin;
      addLayer(twin, kind, steps, rows, size, 1.5);
      atEachWidth([&] {
        twin.check(1, 16);
        twin.check(3, 16);
      });
    }
}

TEST(Recurrent, FailsIfAStateIsNotFinite) {
  Twin twin;
  addLayer(twin, Cell::Relu, 2, 1, 8, HUGE_VAL);
  EXPECT_FALSE(twin.runAndCompare());
}

} // namespace
} // namespace sot::graph::test
