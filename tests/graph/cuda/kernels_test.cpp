// Each kind of schedule gives the reference's results, and is the one that the sizes call for.

#include "graph/autodiff/differentiate.h"
#include "graph/runtime/cuda/kernel.h"
#include "tests/graph/cuda/on_fibers.h"
#include "tests/graph/twin.h"

#include <llvm/ADT/APFloat.h>

#include <cmath>
#include <random>
#include <sys/mman.h>

namespace sot::graph::test {
namespace {

using CudaKernels = OnFibers;

size_t countIn(const Executable &program, llvm::StringRef instruction) {
  return llvm::StringRef(program.code()[0]->cuda->fast->ptx()).count(instruction);
}

void expectSchedule(const Executable &program, llvm::StringRef part) {
  EXPECT_TRUE(llvm::StringRef(program.describe()).contains(part))
      << part.str() << program.describe();
}

TEST_F(CudaKernels, RowsOfAnyLengthAreReducedAndUpdatedInPlace) {
  for (const auto &[rows, length] :
       {std::pair{700, 5}, {333, 48}, {70, 768}, {9, 1001}, {3, 8192}, {2, 20000}, {2, 70001}}) {
    SCOPED_TRACE(length);
    Twin twin;
    const Array x = twin.input(kF32, {rows, length}), running = twin.input(kF32, {rows, 1});
    const Array total = twin.reduce(Reduction::Sum, x, {1}, true);
    twin.output(twin.reduce(Reduction::ArgMax, x, {1}, false));
    twin.write(x, twin.apply(Op::Sub, {twin.apply(Op::Add, {x, running}), total}));
    twin.write(running, twin.apply(Op::Add, {running, total}));
    twin.check();
  }
}

TEST_F(CudaKernels, ColumnsAndChannelsAreReduced) {
  const std::pair<Shape, std::vector<int>> cases[] = {
      {{5000, 24}, {0}},     {{40, 2048}, {0}},       {{30000, 3}, {0}},   {{6, 50, 36}, {1}},
      {{8, 6, 196}, {0, 2}}, {{2, 2, 40000}, {0, 2}}, {{300, 400}, {0, 1}}};
  for (const auto &[shape, axes] : cases) {
    SCOPED_TRACE(str(shape));
    Twin twin;
    const Array x = twin.input(kF32, shape);
    twin.output(twin.reduce(Reduction::Sum, x, axes, false));
    twin.output(twin.reduce(Reduction::Max, twin.cast(x, DType::I64), axes, false));
    twin.check();
  }
}

TEST_F(CudaKernels, SymbolsMayDifferFromTheirRoundHints) {
  for (const auto &sizes : {std::vector<int64_t>{64, 128}, {33, 7}, {5, 1030}, {0, 12}, {12, 0}}) {
    Twin twin({64, 128}, sizes);
    const Dim rows = Dim::symbol(0), columns = Dim::symbol(1);
    const Array x = twin.input(kF32, {rows, columns});
    twin.output(twin.apply(Op::Add, {x, twin.input(kF32, {columns})}));
    twin.output(twin.permute(x, {1, 0}));
    for (int axis : {0, 1}) twin.output(twin.reduce(Reduction::Sum, x, {axis}, false));
    twin.check();
  }
}

TEST_F(CudaKernels, EachItemSizeIsMovedInVectorsAndTransposed) {
  for (DType dtype : {DType::Bool, DType::I8, DType::BF16, kF32, kF64}) {
    Twin twin;
    const Array x = twin.input(dtype, {3, 72, 136}, [&](size_t i) {
      return convertInteger(isHalf(dtype) ? DType::U16 : dtype, i % 101, true);
    });
    twin.output(twin.permute(x, {0, 2, 1}));
    twin.output(twin.gather(x, 1, twin.input(DType::I64, {9}, [](size_t i) { return 7 * i; })));
    twin.output(twin.concat({twin.slice(x, 2, 8, 64), twin.slice(x, 2, 1, 64)}, 2));
    expectSchedule(twin.executable(), " tile ");
    twin.check();
  }
}

/// A layer norm, a GELU and a softmax over rows, in f32 between casts.
Graph layersOf(DType dtype, int64_t rows, int64_t length, bool hasNorm = true) {
  Assumptions assumptions;
  Builder b(assumptions);
  const DType wide = widened(dtype);
  Tensor x = b.cast(b.input(dtype, {rows, length}, {length, 1}), wide);
  const Tensor weight = b.cast(b.input(dtype, {length}, {1}), wide), one = b.constant(wide, 1);
  if (hasNorm) {
    x = b.apply(Op::Sub, {x, b.mean(x, {1}, true)});
    const Tensor variance = b.mean(b.apply(Op::Mul, {x, x}), {1}, true);
    x = b.apply(Op::Mul, {x, b.apply(Op::Div, {one, b.apply(Op::Sqrt, variance)})});
    x = b.apply(Op::Mul, {x, weight});
    x = b.apply(Op::Mul, {x, b.apply(Op::Add, {b.apply(Op::Erf, x), one})});
  }
  b.output(b.cast(b.softmax(x, 1), dtype), {length, 1});
  return b.finish();
}

/// The outputs, one after the other, for inputs that lie `shift` elements past an aligned address.
std::vector<double> resultsOf(const Executable &program, const Graph &graph, int64_t shift) {
  std::deque<GuardedMemory> memory;
  llvm::SmallVector<void *> inputs(3), outputs;
  for (const Node &node : graph.nodes) {
    if (node.op != Op::Input) continue;
    std::mt19937 random(node.axis());
    const int64_t count = elementCount(node.shape).constant();
    GuardedMemory &input = memory.emplace_back(node.dtype, count + shift, false);
    for (int64_t i = 0; i < count; ++i) {
      const float value = std::uniform_real_distribution(-2.0F, 2.0F)(random);
      input.set(i + shift, !isHalf(node.dtype) ? floatLiteral(node.dtype, value)
                           : node.dtype == DType::BF16
                               ? std::bit_cast<uint32_t>(value) >> 16
                               : 0x3000 + static_cast<int64_t>(random() % 0x1000));
    }
    inputs[node.axis()] = input.at(shift);
  }
  const size_t first = memory.size();
  auto countOf = [&](const Graph::Output &output) {
    return elementCount(graph[output.value].shape).constant();
  };
  for (const Graph::Output &output : graph.outputs)
    outputs.push_back(memory.emplace_back(graph[output.value].dtype, countOf(output), true).at(0));
  EXPECT_TRUE(runForTest(program, {inputs, outputs}));
  std::vector<double> results;
  for (auto [number, output] : llvm::enumerate(graph.outputs))
    for (int64_t i = 0; i < countOf(output); ++i) {
      const int64_t bits = memory[first + number].get(i);
      const DType dtype = graph[output.value].dtype;
      const auto &format =
          dtype == DType::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
      results.push_back(isHalf(dtype)
                            ? llvm::APFloat(format, llvm::APInt(16, bits)).convertToDouble()
                            : literalAsFloat(bits));
    }
  return results;
}

TEST_F(CudaKernels, LayersAndTheirGradientsMatchTheCpuAndRepeatBitForBit) {
  // Only a sum that rounds the other way parts two halves, so few of them differ.
  const std::pair<DType, double> cases[] = {
      {kF32, 2e-6}, {kF64, 1e-14}, {DType::F16, 2e-4}, {DType::BF16, 1e-3}};
  for (const auto &[dtype, tolerance] : cases) {
    const int64_t length = dtype == kF64 ? 100 : 768;
    const Graph forward = layersOf(dtype, 24, length);
    for (const Graph &graph : {forward, differentiate(forward, 2, {{0, {length, 1}}, {1, {1}}})}) {
      SCOPED_TRACE(dtypeName(dtype).str());
      const auto program = compileForTest(graph);
      const std::vector<double> actual = resultsOf(*program, graph, 0);
      double error = 0, size = 0;
      for (auto [a, b] : llvm::zip_equal(actual, resultsOf(*compile(graph, {}), graph, 0))) {
        error += (a - b) * (a - b);
        size += b * b;
      }
      EXPECT_LT(std::sqrt(error / size), tolerance);
      // The other entry, with the threads in the other order.
      SOT_FIBERS(fibersReverse)(true);
      EXPECT_EQ(actual, resultsOf(*program, graph, 1));
      SOT_FIBERS(fibersReverse)(false);
    }
  }
}

TEST_F(CudaKernels, ARowIsReadOnceInVectorsAndStaysInRegisters) {
  const auto program = compileForTest(layersOf(DType::BF16, 8192, 4096, false));
  ASSERT_EQ(program->kernelIds().size(), 1U);
  expectSchedule(*program, "block of 256 in contiguous teams of 256");
  expectSchedule(*program, "32-bit");
  // 256 threads take two vectors of eight each.
  EXPECT_EQ(countIn(*program, "ld.global"), 2U);
  EXPECT_EQ(countIn(*program, "ld.global.v4"), 2U);
  EXPECT_EQ(countIn(*program, "st.global.v4"), 2U);
  // Each reduction takes five steps in a warp, and three for the eight warps.
  EXPECT_EQ(countIn(*program, "shfl.sync"), 16U);
}

TEST_F(CudaKernels, FewLongRowsAreSharedByTheWholeGrid) {
  const auto program = compileForTest(layersOf(kF32, 4, 1 << 20, false));
  expectSchedule(*program, "grid loops 0 1 2: 512 items");
  expectSchedule(*program, "grid loops 0 1 2: 1048576 items");
}

TEST_F(CudaKernels, OffsetsPast32BitsAreRight) {
  for (const int64_t hint : {int64_t{16}, int64_t{1} << 32}) {
    Assumptions assumptions(hint);
    Builder b(assumptions);
    b.output(b.apply(Op::Neg, b.input(kF32, {2, 4}, {Dim::symbol(0), 1})), {4, 1});
    const auto program = compileForTest(b.finish());
    expectSchedule(*program, hint == 16 ? "32-bit" : "64-bit");
    // Only the two pages that are touched take memory.
    constexpr int64_t kStride = (int64_t{1} << 31) + 16;
    constexpr size_t kBytes = (kStride + 4) * sizeof(float);
    auto *x = static_cast<float *>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    ASSERT_NE(x, MAP_FAILED);
    x[kStride + 3] = 5;
    std::vector<float> y(8);
    EXPECT_TRUE(runForTest(*program, {{x}, {y.data()}, {}, kStride}));
    EXPECT_EQ(y[7], -5);
    munmap(x, kBytes);
  }
}

TEST_F(CudaKernels, FunctionsNeedNoLibraryAtAnyMagnitude) {
  using enum Op;
  constexpr int64_t kCount = 4001;
  for (DType dtype : {kF32, kF64}) {
    const int reach = dtype == kF32 ? 149 : 1074;
    std::mt19937_64 random(1);
    auto draw = [&](size_t) {
      const int exponent = static_cast<int>(random() % (2 * reach)) - reach;
      return floatLiteral(dtype,
                          std::ldexp(std::uniform_real_distribution(-2.0, 2.0)(random), exponent));
    };
    Twin twin;
    const Array x = twin.input(dtype, {kCount}, draw), y = twin.input(dtype, {kCount}, draw);
    // Up to where exponentials overflow, and powers do both.
    const Array moderate = twin.input(dtype, {kCount}, [&](size_t i) {
      return floatLiteral(dtype, (static_cast<double>(i) / kCount - 0.5) * 2 * reach);
    });
    for (Op op : {Sin, Cos, Tan, Log, Log2, Log10, Log1p, Asinh, Acosh, Atan})
      twin.output(twin.apply(op, {x}));
    for (Op op : {Expm1, Sinh, Cosh}) twin.output(twin.apply(op, {moderate}));
    for (Op op : {Atan2, Hypot, TruncMod, Pow}) twin.output(twin.apply(op, {x, y}));
    twin.output(twin.apply(Pow, {twin.cast(twin.scalar(2.1), dtype), moderate}));
    twin.check(1, 4);
  }
}

TEST_F(CudaKernels, WhatNeedsALibraryOrASecondTryIsRefused) {
  auto refusal = [](llvm::function_ref<Tensor(Builder &, Tensor)> function,
                    bool floatTraps = false) {
    Assumptions assumptions;
    Builder b(assumptions);
    b.output(function(b, b.input(kF32, {8, 8}, {8, 1})), {8, 1});
    try {
      compile(b.finish(), {.floatTraps = floatTraps, .device = Device::Cuda});
    } catch (const std::runtime_error &error) {
      return std::string(error.what());
    }
    return std::string();
  };
  EXPECT_EQ(refusal([](Builder &b, Tensor x) { return b.matmul(x, x); }), "dot has no CUDA kernel");
  EXPECT_EQ(refusal([](Builder &b, Tensor x) { return b.call("cumsum", x)[0]; }),
            "cumsum has no CUDA kernel");
  EXPECT_EQ(refusal([](Builder &b, Tensor x) {
              return b.apply(Op::Assert, {b.apply(Op::IsFinite, x), x});
            }),
            "a CUDA run cannot fail and be redone");
  EXPECT_EQ(refusal([](Builder &, Tensor x) { return x; }, true),
            "CUDA has no floating-point exceptions");
}

} // namespace
} // namespace sot::graph::test
