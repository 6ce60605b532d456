#pragma once

#include "graph/codegen/emitter.h"
#include "graph/cuda/schedule.h"

namespace sot::graph::cuda {

inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

/// Writes what is particular to a thread of CUDA: its place, and how it meets others.
class Thread {
public:
  /// Reads the thread's number where `emit` stands.
  Thread(Emitter &emit, const KernelSchedule &schedule);

  /// These are i32: the block's number, the team's in the block, and the thread's in the team.
  Value *block() const { return block_; }
  Value *team() const { return team_; }
  Value *rank() const { return rank_; }

  /// A thread's share of a reduction.
  struct Partial {
    Value *value;
    Op combiner;
    DType dtype;
  };
  /// Gives each thread the whole team's results, in a fixed order. The whole block must come here.
  void combine(llvm::MutableArrayRef<Partial> partials);
  void synchronize();

  void onlyIf(Value *condition, llvm::function_ref<void()> body);
  /// As a failed `assert` in CUDA C++, which the frameworks use for indices: the driver prints a
  /// message, and the context's later calls fail.
  void failAssertion();

private:
  Value *shuffle(Value *value, unsigned mask);
  /// Among each `ranks` threads of a team that follow each other in one warp.
  void combineLanes(llvm::MutableArrayRef<Partial> partials, unsigned ranks);
  /// The team's `warps` results, for as many partials as shared memory takes. Returns how many.
  size_t combineWarps(llvm::MutableArrayRef<Partial> partials, unsigned warps);
  Value *sharedMemory(unsigned bytes);

  Emitter &emit_;
  const KernelSchedule &schedule_;
  /// The distance between the threads of a team.
  unsigned spacing_;
  Value *number_, *block_, *team_, *rank_;
  llvm::GlobalVariable *shared_ = nullptr;
};

} // namespace sot::graph::cuda
