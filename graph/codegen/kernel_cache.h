// Keeps the code of kernels, for every back end: in the process, and on disk.
#pragma once

#include "graph/codegen/processor.h"
#include "graph/runtime/launch_table.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include <mutex>

namespace sot::graph {

/// Guards both caches and the code generators. It is held across fork, so that the child finds them
/// in a usable state.
extern std::mutex compilerMutex;

struct KernelRequest {
  /// Among the texts.
  size_t position;
  /// It has its id and its text, and wants the rest.
  MachineCode *code;
};

/// The code for each of `texts`. `compile` runs under the lock, for the distinct ones that the
/// process does not hold in this `flavour`. Throws std::length_error if more than `maxKernels`
/// differ.
std::vector<std::shared_ptr<const MachineCode>>
findOrCompile(std::vector<std::string> texts, const std::string &flavour, size_t maxKernels,
              llvm::function_ref<void(llvm::ArrayRef<KernelRequest>)> compile);

/// For such a `compile`: what `generate` gives for all the requests, or once gave. They go together
/// since each of LLVM's modules costs a millisecond.
std::string loadOrGenerate(const Processor &target, const std::string &flavour,
                           llvm::ArrayRef<KernelRequest> requests,
                           llvm::function_ref<std::string()> generate);

/// Chooses the folder of the disk cache.
void keepKernelsIn(const std::string &folder);

/// The number of kernels whose code is in memory.
size_t liveKernelCount();

} // namespace sot::graph
