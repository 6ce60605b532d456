#pragma once

#include "graph/compile.h"
#include "graph/ops/builder.h"
#include "tests/graph/reference.h"

#include <gtest/gtest.h>

#include <deque>
#include <functional>

namespace sot::graph::test {

inline constexpr DType kF32 = DType::F32, kF64 = DType::F64;
inline constexpr DType kHalves[] = {DType::F16, DType::BF16};

/// A tensor of the builder, and the same array in the reference.
struct Array {
  Tensor tensor;
  DType dtype;
  Shape shape;
  /// A view is a list of positions in a shared buffer, in row-major order.
  std::shared_ptr<std::vector<int64_t>> buffer;
  std::vector<int64_t> positions;
  bool writable = true;

  size_t size() const { return positions.size(); }
  int64_t operator[](size_t element) const { return (*buffer)[positions[element]]; }
};

/// Builds a program while running it eagerly, and then compares the compiled one with that.
class Twin {
public:
  /// The builder sees `hints`, and the run gets `symbols`.
  explicit Twin(const std::vector<int64_t> &hints = {}, std::vector<int64_t> symbols = {});

  Assumptions assumptions;
  Builder builder;

  int64_t valueOf(const Dim &size) const { return size.evaluate(symbols_).value_or(0); }

  /// `fill` gives the element at each position in memory. Without `strides` it is row-major.
  Array input(DType dtype, const Shape &shape, const std::function<int64_t(size_t)> &fill,
              Shape strides = {});
  /// Filled with small whole numbers, on which float arithmetic is exact.
  Array input(DType dtype, const Shape &shape, const Shape &strides = {});
  /// As that, for an operand of a library kernel. The reference sees halves as f32.
  Array factor(DType dtype, const Shape &shape, const Shape &strides = {});
  Array scalar(double value);
  Array constant(DType dtype, int64_t value);
  Array iota(const Dim &length);
  Array apply(Op op, const std::vector<Array> &operands);
  Array cast(const Array &array, DType dtype);
  Array reduce(Reduction reduction, const Array &array, const std::vector<int> &axes,
               bool keepdims);
  Array concat(const std::vector<Array> &parts, int axis);
  Array gather(const Array &table, int axis, const Array &indices);
  Array reshape(const Array &array, const Shape &shape);
  Array permute(const Array &array, const std::vector<int> &order);
  Array slice(const Array &array, int axis, const Dim &start, const Dim &length, int64_t step = 1);
  Array broadcast(const Array &array, const Shape &shape);
  void write(const Array &destination, const Array &value);
  void require(const Array &condition);
  void output(const Array &array, Shape strides = {});
  /// Takes the expected values of a tensor that was made with `builder` directly.
  Array adopt(Tensor tensor, std::vector<int64_t> values);

  bool assumptionsHold() const;
  /// Compiles the program once.
  const Executable &executable(bool floatTraps = false);
  /// Runs it on fresh copies of the inputs. After a failure on the CPU, expects the inputs to be
  /// unchanged.
  bool runAndCompare(unsigned traps = 0, int threads = 1, double ulps = 0);
  /// Expects success, unless a `require` does not hold.
  void check(int threads = 1, double ulps = 0) {
    EXPECT_EQ(runAndCompare(0, threads, ulps), checksHold_);
  }

private:
  using Position = std::vector<int64_t>;
  struct Argument {
    Array array;
    Shape strides;
    std::vector<int64_t> initial;
    int64_t origin = 0;
  };

  Position sizesOf(const Shape &shape) const;
  Array view(const Array &base, Tensor tensor, const std::function<void(Position &)> &toBase);
  Array expanded(const Array &array, const Shape &shape) const;
  std::vector<int64_t> addresses(const Shape &shape, const Shape &strides, int64_t origin) const;

  std::vector<int64_t> symbols_;
  std::vector<double> scalars_;
  std::vector<Argument> inputs_, outputs_;
  bool checksHold_ = true;
  std::unique_ptr<Executable> executable_;
};

} // namespace sot::graph::test
