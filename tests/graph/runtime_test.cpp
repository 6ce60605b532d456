#include "graph/cpu/jit.h"
#include "graph/runtime/arena.h"
#include "graph/runtime/processors.h"
#include "graph/runtime/threads.h"
#include "tests/graph/twin.h"

#include <atomic>
#include <climits>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <latch>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace sot::graph::test {
namespace {

/// Ones, with a zero at `position`.
Array onesWithZero(Twin &twin, int64_t count, size_t position) {
  return twin.input(kF64, {count},
                    [=](size_t i) { return floatLiteral(kF64, i == position ? 0 : 1); });
}

TEST(Traps, UndoWritesFromAnyThread) {
  constexpr int64_t kCount = 100003;
  for (size_t position : {int64_t{0}, kCount / 2, kCount - 1}) {
    Twin twin;
    const Array x = twin.input(kF64, {kCount}), y = onesWithZero(twin, kCount, position);
    twin.write(x, twin.apply(Op::Add, {x, y}));
    twin.write(y, twin.apply(Op::Div, {twin.constant(kF64, 2), y}));
    EXPECT_FALSE(twin.runAndCompare(TrapDivide, 4));
    EXPECT_TRUE(twin.runAndCompare(TrapInvalid | TrapOverflow, 4));
  }
}

TEST(Traps, AreRaisedByElementsThatNothingUses) {
  using Use = std::function<void(Twin &, const Array &divisor, const Array &ratio)>;
  const Use uses[] = {
      [](Twin &t, const Array &, const Array &ratio) { t.builder.keep(ratio.tensor); },
      [](Twin &t, const Array &, const Array &ratio) { t.output(t.slice(ratio, 0, 10, 20)); },
      [](Twin &t, const Array &, const Array &ratio) { t.write(ratio, t.constant(kF64, 1)); },
      [](Twin &t, const Array &, const Array &ratio) { t.output(t.gather(ratio, 0, t.iota(2))); },
      [](Twin &t, const Array &divisor, const Array &ratio) {
        t.output(t.apply(Op::Select, {t.cast(divisor, DType::Bool), ratio, divisor}));
      },
  };
  for (auto [number, use] : llvm::enumerate(uses)) {
    Twin twin;
    const Array divisor = onesWithZero(twin, 64, 5);
    use(twin, divisor, twin.apply(Op::Div, {twin.constant(kF64, 1), divisor}));
    EXPECT_FALSE(twin.runAndCompare(TrapDivide)) << number;
  }
}

TEST(Traps, AreRaisedByConstants) {
  Twin twin;
  twin.output(twin.apply(Op::Div, {twin.constant(kF64, 1), twin.constant(kF64, 0)}));
  EXPECT_FALSE(twin.runAndCompare(TrapDivide));
}

TEST(Traps, AreNotRaisedByTailLanes) {
  for (int64_t count : {1, 3, 7, 9, 21}) {
    Twin twin({count});
    const Array x =
        twin.input(kF64, {Dim::symbol(0)}, [](size_t) { return floatLiteral(kF64, 1); });
    const Array left = twin.apply(
        Op::Sub, {twin.constant(kF64, count), twin.cast(twin.iota(Dim::symbol(0)), kF64)});
    twin.output(twin.apply(Op::Div, {twin.apply(Op::Log, {x}), twin.apply(Op::Mul, {x, left})}));
    EXPECT_TRUE(twin.runAndCompare(TrapDivide | TrapInvalid));
  }
}

TEST(Checks, FailTheRunWithNothingWritten) {
  for (int64_t index : {int64_t{-1}, int64_t{10}, INT64_MIN}) {
    Twin twin;
    const Array table = twin.input(kF64, {10, 4});
    twin.write(table, twin.apply(Op::Neg, {table}));
    twin.output(twin.gather(
        table, 0, twin.input(DType::I64, {9}, [&](size_t i) { return i == 8 ? index : 0; })));
    EXPECT_FALSE(twin.runAndCompare());
  }
}

TEST(Checks, CoverTheCompilersAssumptions) {
  Twin twin({4}, {0});
  twin.output(twin.input(kF64, {Dim::symbol(0)}, Shape{0}));
  EXPECT_FALSE(twin.runAndCompare());
}

TEST(Code, IsSharedAndFreed) {
  auto build = [](unsigned symbol, int64_t hint) {
    Assumptions assumptions({hint, hint});
    Builder b(assumptions);
    const Tensor x = b.input(DType::I16, {Dim::symbol(symbol)}, {1});
    b.output(b.apply(Op::Xor, {x, b.constant(DType::I16, 12345)}), {1});
    return compile(b.finish(), {});
  };
  const size_t before = liveKernelCount();
  auto first = build(0, 1000), second = build(1, 5000);
  EXPECT_EQ(first->kernelIds(), second->kernelIds());
  first.reset();
  EXPECT_EQ(liveKernelCount(), before + 1);
  int16_t in = 1, out = 0;
  EXPECT_TRUE(second->run({{&in}, {&out}, {}, {0, 1}}));
  EXPECT_EQ(out, 12344);
  second.reset();
  EXPECT_EQ(liveKernelCount(), before);
}

TEST(Code, IsRefusedForAMalformedGraph) {
  Graph graph;
  graph.outputs.push_back({7, {}});
  EXPECT_THROW(compile(graph, {}), std::runtime_error);
}

TEST(Arena, IsReused) {
  for (const size_t bytes : {size_t{1} << 14, size_t{1} << 20}) {
    std::byte *first = Arena(bytes).data();
    EXPECT_EQ(Arena(bytes - 100).data(), first);
  }
  EXPECT_THROW(Arena(size_t{1} << 60), std::bad_alloc);
}

TEST(Blocks, RunsOfAllSizesShareOne) {
  constexpr size_t kLargest = 40 << 20;
  for (size_t bytes = kLargest / 8; bytes <= kLargest; bytes += kLargest / 8) Arena{bytes};
  const size_t kept = idleBlockBytes();
  std::byte *largest = Arena(kLargest).data();
  for (size_t bytes = kLargest / 8; bytes <= kLargest; bytes += kLargest / 8)
    EXPECT_EQ(Arena(bytes).data(), largest);
  EXPECT_EQ(idleBlockBytes(), kept);
}

TEST(Blocks, AreKeptUpToTheirBound) {
  constexpr size_t kBytes = 3 << 20;
  std::vector<void *> blocks(2 * kMaxIdleBytes / kBytes);
  for (void *&block : blocks) block = takeBlock(kBytes);
  for (void *block : blocks) returnBlock(block);
  const size_t kept = idleBlockBytes();
  EXPECT_LE(kept, kMaxIdleBytes);
  EXPECT_GT(kept, kMaxIdleBytes - 2 * kBytes);

  returnBlock(takeBlock(2 * kMaxIdleBytes));
  EXPECT_EQ(idleBlockBytes(), kept);
  // A much smaller tensor must not hold up a big block.
  void *small = takeBlock(kBytes / 2), *same = takeBlock(kBytes);
  EXPECT_EQ(same, blocks.back());
  returnBlock(small);
  returnBlock(same);
}

bool visitsEachOnce(int64_t count, int threads, const OpenMp *openMp = nullptr) {
  std::vector<std::atomic<int>> visits(count), busy(threads);
  std::atomic<bool> clashed = false;
  parallelFor(count, 7, threads, openMp, [&](int64_t begin, int64_t end, int worker) {
    if (++busy.at(worker) != 1) clashed = true;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
    --busy[worker];
  });
  return !clashed && llvm::all_of(visits, [](const auto &value) { return value == 1; });
}

/// Runs `test` in a forked child, which an alarm ends if it hangs.
bool passesInChild(const std::function<bool()> &test) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(test() ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Threads, ServeSeveralCallers) {
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(3);
    for (std::jthread &caller : callers)
      caller = std::jthread([&] {
        for (int round = 0; round < 200; ++round)
          failures += !visitsEachOnce(round * 7 % 500, 1 + round % 5);
      });
  }
  EXPECT_EQ(failures, 0);
}

TEST(Threads, AndTheCompilerSurviveFork) {
  ASSERT_TRUE(visitsEachOnce(1000, 3));
  EXPECT_TRUE(passesInChild([] {
    Twin twin;
    twin.output(twin.apply(Op::Abs, {twin.input(DType::I8, {200000})}));
    return twin.runAndCompare(0, 3) && !testing::Test::HasFailure();
  }));
}

TEST(Threads, ComeFromOpenMpOnlyOnRequest) {
  void *library = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (!library) GTEST_SKIP() << "libgomp is not installed";
  const OpenMp openMp{reinterpret_cast<OpenMp::Parallel *>(dlsym(library, "GOMP_parallel")),
                      reinterpret_cast<int (*)()>(dlsym(library, "omp_get_thread_num"))};
  auto *teamSize = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_threads"));
  reinterpret_cast<void (*)(int)>(dlsym(library, "omp_set_num_threads"))(3);
  for (const OpenMp *runtime : {&openMp, static_cast<const OpenMp *>(nullptr)}) {
    parallelFor(100, 7, 2, runtime,
                [&](int64_t, int64_t, int) { EXPECT_EQ(teamSize(), runtime ? 3 : 1); });
    for (const int threads : {2, 3, 4}) EXPECT_TRUE(visitsEachOnce(1000, threads, runtime));
  }
  EXPECT_TRUE(passesInChild([] { return visitsEachOnce(1000, 3); }));
}

/// Has that many threads of the pool, the caller among them, be in `job` at once.
void meetOnPool(int threads, Job job) {
  std::latch all(threads);
  runOnPool(threads, [&](int worker) {
    all.arrive_and_wait();
    job(worker);
  });
}

TEST(Threads, ComeBackWhenALimitIsLifted) {
  EXPECT_TRUE(passesInChild([] {
    std::atomic<int> met = 0;
    for (const int threads : {4, 2, 2, 4, 3}) meetOnPool(threads, [&](int) { ++met; });
    return met == 15;
  }));
}

TEST(Threads, FollowTheirCallersAffinity) {
  EXPECT_TRUE(passesInChild([] {
    cpu_set_t all, one{};
    sched_getaffinity(0, sizeof(all), &all);
    CPU_SET(sched_getcpu(), &one);
    std::atomic<bool> follow = true;
    for (const cpu_set_t &allowed : {all, one, all}) {
      sched_setaffinity(0, sizeof(allowed), &allowed);
      meetOnPool(3, [&](int) {
        if (allowedProcessors() != CPU_COUNT(&allowed)) follow = false;
      });
    }
    return follow.load();
  }));
}

TEST(Threads, EndBeforeAFork) {
  static std::atomic<int> ended;
  struct Witness {
    ~Witness() { ++ended; }
  };
  meetOnPool(3, [](int worker) {
    if (worker != 0) thread_local const Witness witness;
  });
  const int before = ended;
  EXPECT_TRUE(passesInChild([] { return true; }));
  EXPECT_EQ(ended - before, 2);
  EXPECT_TRUE(visitsEachOnce(1000, 3));
}

/// The quota on a system that has these files.
int quotaAmong(std::initializer_list<std::pair<const char *, const char *>> files) {
  const std::filesystem::path root = testing::TempDir() + "sot-cgroups-" + std::to_string(getpid());
  for (const auto &[name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  }
  const int quota = readProcessorQuota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Quota, IsTheLeastAmongTheAncestors) {
  EXPECT_EQ(quotaAmong({}), INT_MAX);
  EXPECT_EQ(quotaAmong({{"proc/self/cgroup", "0::/pods/job/task"},
                        {"proc/self/mountinfo", "3 2 0:26 / /cg rw shared:4 - cgroup2 none rw"},
                        {"cg/pods/cpu.max", "800000 100000"},
                        {"cg/pods/job/cpu.max", "250000 100000"},
                        {"cg/pods/job/task/cpu.max", "max 100000"},
                        {"cg/pods/other/cpu.max", "100000 100000"}}),
            3);
  EXPECT_EQ(quotaAmong({{"proc/self/cgroup", "0::/"},
                        {"proc/self/mountinfo", "3 2 0:26 / /cg rw - cgroup2 cgroup rw"},
                        {"cg/cpu.max", "50000 100000"}}),
            1);
}

TEST(Quota, IsFoundInAContainerOfVersion1) {
  for (const auto &[quota, expected] : {std::pair{"200000", 2}, {"-1", INT_MAX}})
    EXPECT_EQ(quotaAmong({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/ab\n0::/"},
                          {"proc/self/mountinfo",
                           "4 2 0:27 / /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
                           "5 2 0:28 /docker/ab /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct"},
                          {"cg/cpu/cpu.cfs_quota_us", quota},
                          {"cg/cpu/cpu.cfs_period_us", "100000"}}),
              expected);
}

} // namespace
} // namespace sot::graph::test
