#include "graph/compile.h"
#include "graph/ops/builder.h"

#include <gtest/gtest.h>

#include <thread>

namespace sot::graph::test {
namespace {

/// The poll that cancels, counted from 1, and how many there have been.
int cancellingPoll = 0, pollsMade = 0;
std::thread::id pollingThread;

bool pollOnce() {
  EXPECT_EQ(std::this_thread::get_id(), pollingThread);
  return ++pollsMade == cancellingPoll;
}

/// Runs a graph of two square inputs and one such output.
class Cancellable {
public:
  using Floats = std::vector<float>;

  Cancellable(int64_t side, unsigned traps,
              llvm::function_ref<Tensor(Builder &, Tensor, Tensor)> build)
      : original_(side * side), traps_(traps) {
    for (size_t i = 0; i < original_.size(); ++i) original_[i] = static_cast<float>(i % 97) / 128;
    Assumptions assumptions;
    Builder b(assumptions);
    const Tensor x = b.input(DType::F32, {side, side}, {side, 1});
    const Tensor y = b.input(DType::F32, {side, side}, {side, 1});
    b.output(build(b, x, y), {side, 1});
    code_ = compile(b.finish(), {.floatTraps = traps != 0});
    EXPECT_TRUE(run(1, nullptr));
    expected_ = tensors_;
  }

  /// Expects an uncancelled run's bits, or else unchanged inputs.
  bool finishes(int threads, int poll) {
    cancellingPoll = poll;
    pollsMade = 0;
    pollingThread = std::this_thread::get_id();
    const bool finished = run(threads, pollOnce);
    if (finished) {
      EXPECT_TRUE(tensors_ == expected_);
    } else {
      EXPECT_TRUE(tensors_[0] == original_ && tensors_[1] == original_) << poll;
      EXPECT_EQ(pollsMade, poll);
    }
    return finished;
  }

  /// Cancels at each poll in turn, and returns how many there are.
  int cancelEverywhere(int threads) {
    int poll = 1;
    while (!finishes(threads, poll)) ++poll;
    EXPECT_LT(pollsMade, poll);
    return poll - 1;
  }

  double shareDone() const {
    const auto untouched = static_cast<double>(llvm::count(tensors_[2], kUntouched));
    return 1 - untouched / static_cast<double>(original_.size());
  }

private:
  static constexpr float kUntouched = -7;

  bool run(int threads, bool (*cancelled)()) {
    tensors_ = {original_, original_, Floats(original_.size(), kUntouched)};
    void *const inputs[] = {tensors_[0].data(), tensors_[1].data()};
    void *const output = tensors_[2].data();
    return code_->run({inputs, output, {}, {}, traps_, threads, nullptr, cancelled});
  }

  Floats original_;
  unsigned traps_;
  std::array<Floats, 3> tensors_, expected_;
  std::unique_ptr<Executable> code_;
};

Tensor iterateTanh(Builder &b, Tensor x) {
  for (int round = 0; round < 20; ++round) x = b.apply(Op::Tanh, {x});
  return x;
}

TEST(Cancellation, IsNotPolledInASmallRun) {
  Cancellable program(8, 0, [](Builder &b, Tensor x, Tensor) { return iterateTanh(b, x); });
  EXPECT_EQ(program.cancelEverywhere(2), 0);
}

TEST(Cancellation, StopsWithinAKernel) {
  Cancellable program(512, 0, [](Builder &b, Tensor x, Tensor) { return iterateTanh(b, x); });
  EXPECT_FALSE(program.finishes(1, 3));
  EXPECT_GT(program.shareDone(), 0);
  EXPECT_LT(program.shareDone(), 0.25);
  EXPECT_GE(program.cancelEverywhere(1), 8);
  EXPECT_GE(program.cancelEverywhere(3), 1);
}

TEST(Cancellation, StopsWithinALibraryKernel) {
  Cancellable program(768, 0, [](Builder &b, Tensor x, Tensor y) { return b.matmul(x, y); });
  EXPECT_FALSE(program.finishes(1, 3));
  EXPECT_GT(program.shareDone(), 0);
  EXPECT_LT(program.shareDone(), 0.25);
  EXPECT_TRUE(program.finishes(1, 0));
  EXPECT_TRUE(program.finishes(3, 0));
}

TEST(Cancellation, StopsWithinALongUpdateInPlace) {
  for (const unsigned traps : {0U, unsigned{TrapInvalid}}) {
    Cancellable program(512, traps, [](Builder &b, Tensor x, Tensor y) {
      b.write(x, iterateTanh(b, x));
      return y;
    });
    EXPECT_GE(program.cancelEverywhere(1), 8);
  }
}

Tensor writeBetweenMatmuls(Builder &b, Tensor x, Tensor y) {
  b.write(x, b.apply(Op::Tanh, {x}));
  b.write(y, b.apply(Op::Mul, {y, b.matmul(x, x)}));
  return b.matmul(y, y);
}

TEST(Cancellation, UndoesOnlyTheWritesThatRan) {
  Cancellable program(256, TrapInvalid, writeBetweenMatmuls);
  EXPECT_GE(program.cancelEverywhere(1), 3);
  EXPECT_GE(program.cancelEverywhere(3), 3);
}

TEST(Cancellation, EndsAtAWriteWithoutABackup) {
  Cancellable program(256, 0, writeBetweenMatmuls);
  EXPECT_GE(program.cancelEverywhere(1), 1);
}

} // namespace
} // namespace sot::graph::test
