// Counts of the tensor work that CPython does, from which the global switch estimates its cost.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>

namespace sot {

/// NumPy's scalars and stores of items are counted in batches, each of which passes for one tensor.
constexpr int64_t scalarsPerBatch = 31;

/// What has happened on one thread. The difference of two tells of one call.
struct Work {
  int64_t tensors = 0, overhead = 0; ///< Made in CPython, and what the framework charged for them.
  int64_t scalarBatches = 0;         ///< Among the tensors.
  int64_t delegated = 0;             ///< Those of the tensors that calls of candidates have made.
  int64_t translatedCalls = 0, translatedTensors = 0;
  int64_t discoveries = 0; ///< Of code that leads to tensors.

  /// Whether there were no tensors but scalars.
  bool isOnElements() const { return tensors == scalarBatches && translatedCalls == 0; }

  template <typename Combine> Work with(const Work &other, Combine combine) const {
    Work result;
    for (int64_t Work::*count :
         {&Work::tensors, &Work::overhead, &Work::scalarBatches, &Work::delegated,
          &Work::translatedCalls, &Work::translatedTensors, &Work::discoveries})
      result.*count = combine(this->*count, other.*count);
    return result;
  }
  Work operator+(const Work &other) const { return with(other, std::plus()); }
  Work operator-(const Work &other) const { return with(other, std::minus()); }
};

/// A span of some iterations of a loop.
struct Iterations {
  int64_t count = 1;
  Work work;
  int64_t instructions = 0; ///< Roughly, and only of the loop's own frame.
  bool isInner = false;     ///< They are those of a loop inside the outermost.

  /// How many such spans a number of iterations has. An unknown number is taken to be 128.
  double spansIn(std::optional<double> iterations) const {
    constexpr double guess = 128, most = 1e9;
    return std::min(iterations.value_or(guess), most) / static_cast<double>(count);
  }
  Work times(double spans) const {
    return work.with(work, [&](int64_t value, int64_t) {
      return static_cast<int64_t>(static_cast<double>(value) * spans);
    });
  }
};

} // namespace sot
