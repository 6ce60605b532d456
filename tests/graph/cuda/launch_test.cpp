// The runtime's use of the driver, and the faults that the fibers must find.

#include "graph/ops/builder.h"
#include "graph/runtime/cuda/driver.h"
#include "graph/runtime/cuda/enqueue.h"
#include "graph/runtime/cuda/kernel.h"
#include "graph/runtime/cuda/timer.h"
#include "tests/graph/cuda/on_fibers.h"
#include "tests/graph/reference.h"

#include <filesystem>

namespace sot::graph::test {
namespace {

/// Adds the sum of a vector to each of its elements, in place.
class CudaLaunch : public OnFibers {
protected:
  /// Each test has a length, and so kernels, of its own.
  std::unique_ptr<Executable> prepare(int64_t length) {
    values.assign(length, 1);
    Assumptions assumptions;
    Builder b(assumptions);
    const Tensor x = b.input(DType::F32, {length}, {1});
    b.write(x, b.apply(Op::Add, {x, b.reduce(Reduction::Sum, x, {0}, true)}));
    auto program = compileForTest(b.finish());
    arena.resize(program->arenaBytes({}));
    queue.arena = arena.data();
    return program;
  }

  bool run(const Executable &program) {
    return program.run({.inputs = {values.data()}, .queue = &queue});
  }

  /// Launches one block of the fast entry, with a fault planted in its PTX. Gives the driver's
  /// error.
  std::string launchChanged(const Executable &program, void *pointer, const std::string &from = "",
                            const std::string &to = "") {
    const cuda::Kernel &kernel = *program.code()[0]->cuda;
    std::string ptx = kernel.fast->ptx();
    ptx.replace(ptx.find(from), from.size(), to);
    void *parameters[] = {&pointer};
    try {
      const cuda::CurrentDevice current(0);
      const cuda::Entry entry(std::make_shared<const std::string>(ptx), "kernel0");
      cuda::check(cuda::driver().cuLaunchKernel(entry.on(0), 1, 1, 1, kernel.threads, 1, 1, 0,
                                                nullptr, parameters, nullptr),
                  "cuLaunchKernel");
    } catch (const cuda::DriverError &error) {
      return error.what();
    }
    return "";
  }

  std::vector<float> values;
  std::vector<std::byte> arena;
  cuda::Queue queue;
};

TEST_F(CudaLaunch, EachDeviceLoadsAModuleOnceAndTheCallersContextStays) {
  const auto program = prepare(100);
  const int64_t modules = SOT_FIBERS(fibersModules)();
  const cuda::CurrentDevice callers(0);
  CUctx_st *before = nullptr, *after = nullptr;
  cuda::driver().cuCtxGetCurrent(&before);
  queue.stream = &queue;
  for (int device : {0, 1, 1, 0, 1}) {
    values.assign(values.size(), 1);
    queue.device = device;
    ASSERT_TRUE(run(*program));
    EXPECT_EQ(values.back(), 101);
    EXPECT_EQ(SOT_FIBERS(fibersLastDevice)(), device);
    EXPECT_EQ(SOT_FIBERS(fibersLastStream)(), &queue);
  }
  EXPECT_EQ(SOT_FIBERS(fibersModules)(), modules + 2);
  cuda::driver().cuCtxGetCurrent(&after);
  EXPECT_EQ(after, before);
}

TEST_F(CudaLaunch, AFirstRunCanBeCapturedAndOutlivesItsProgram) {
  cuda::Timer timer;
  queue.stream = &queue;
  queue.timer = &timer;
  SOT_FIBERS(fibersBeginCapture)(queue.stream);
  EXPECT_NO_THROW(run(*prepare(104)));
  SOT_FIBERS(fibersEndCapture)();
  EXPECT_EQ(values[0], 1);
  EXPECT_TRUE(timer.read().empty());
  ASSERT_EQ(SOT_FIBERS(fibersReplay)(), 0);
  EXPECT_EQ(values[0], 105);
}

TEST_F(CudaLaunch, ATimerHasTwoReadingsForEachLaunch) {
  const auto program = prepare(1 << 16);
  cuda::Timer timer;
  queue.timer = &timer;
  ASSERT_TRUE(run(*program));
  EXPECT_TRUE(timer.isReady());
  const std::vector<int64_t> times = timer.read();
  ASSERT_EQ(times.size(), 6U);
  EXPECT_EQ(program->summaries().size(), 3U);
  EXPECT_TRUE(llvm::is_sorted(times) && times.back() > 0);
}

TEST_F(CudaLaunch, WhatCannotRunSaysWhy) {
  EXPECT_EQ(cuda::findObstacle(1), std::nullopt);
  EXPECT_EQ(cuda::findObstacle(2), "the device has compute capability 7.5, and kernels need 8.0");
  EXPECT_EQ(cuda::findObstacle(3), "cuDeviceGet: CUDA_ERROR_INVALID_DEVICE: no such device");
  EXPECT_EQ(cuda::findObstacle(-1), "CUDA device -1 is out of range");
  const auto program = prepare(1 << 17);
  EXPECT_THROW(program->run({{values.data()}}), std::invalid_argument);
  queue.arena = nullptr;
  EXPECT_THROW(run(*program), std::invalid_argument);
}

TEST_F(CudaLaunch, PtxComesFromTheDiskCache) {
  const auto folder =
      std::filesystem::path(testing::TempDir()) / ("sot-ptx-" + std::to_string(getpid()));
  useCacheFolder(folder);
  const std::string first = prepare(108)->code()[0]->cuda->general->ptx();
  const auto file = std::filesystem::directory_iterator(folder)->path();
  // A miss would replace the file, and so leave this link behind.
  std::filesystem::create_hard_link(file, folder / "link");
  const auto program = prepare(108);
  EXPECT_EQ(std::filesystem::hard_link_count(file), 2U);
  EXPECT_EQ(program->code()[0]->cuda->general->ptx(), first);
  EXPECT_TRUE(run(*program) && values[0] == 109);
  useCacheFolder("");
  std::filesystem::remove_all(folder);
}

TEST_F(CudaLaunch, AnIndexOutOfRangeIsAnAssertionAndUndoesNothing) {
  Assumptions assumptions;
  Builder b(assumptions);
  const Tensor table = b.input(DType::F32, {4}, {1}), indices = b.input(DType::I64, {3}, {1});
  b.write(b.slice(table, 0, 0, 3), b.gather(table, 0, indices));
  const auto program = compileForTest(b.finish());
  EXPECT_EQ(program->describe().find("on failure"), std::string::npos);
  std::vector<int64_t> positions = {2, 0, 1};
  values = {1, 2, 3, 4};
  EXPECT_TRUE(runForTest(*program, {{values.data(), positions.data()}}));
  EXPECT_EQ(values, (std::vector<float>{3, 1, 2, 4}));
  positions[2] = 4;
  EXPECT_FALSE(runForTest(*program, {{values.data(), positions.data()}}));
}

TEST_F(CudaLaunch, APlantedMissingBarrierIsFound) {
  const auto program = prepare(2048);
  EXPECT_EQ(launchChanged(*program, values.data()), "");
  for (const bool isReversed : {false, true}) {
    SOT_FIBERS(fibersReverse)(isReversed);
    EXPECT_NE(launchChanged(*program, values.data(), "bar.sync \t0;").find("race"),
              std::string::npos);
  }
}

TEST_F(CudaLaunch, APlantedBadIndexIsFound) {
  const auto program = prepare(2052);
  const GuardedMemory memory(DType::F32, values.size(), true);
  EXPECT_EQ(launchChanged(*program, memory.at(0)), "");
  // One vector too many counts as in range.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(launchChanged(*program, memory.at(0), ", 513;", ", 514;"), "");
}

TEST_F(CudaLaunch, AMisalignedVectorIsFound) {
  const auto program = prepare(2056);
  values.push_back(0);
  EXPECT_NE(launchChanged(*program, &values[1]).find("CUDA_ERROR_MISALIGNED_ADDRESS"),
            std::string::npos);
}

} // namespace
} // namespace sot::graph::test
