// Turns the entry of a Module into launches of kernels.
#pragma once

#include "graph/codegen/binding.h"
#include "graph/runtime/launch_table.h"

namespace sot::graph {

/// One 8-byte argument, before it has a place in a LaunchTable.
struct PlannedArgument {
  enum Kind : uint8_t { Value, Integer, Kernel };
  Kind kind;
  /// A value of the entry, or a position in LaunchPlan::kernels.
  uint32_t id = 0;
  /// An Integer, or a buffer's offset in elements.
  Dim value;
};

struct PlannedLaunch {
  /// A position in LaunchPlan::kernels, unless `library` names a library kernel.
  uint32_t kernel = 0;
  std::string library;
  std::vector<PlannedArgument> arguments;
  Binding binding;
  bool writesInput = false;
};

struct LaunchPlan {
  /// Scheduled and bound. Equal ones are not merged yet.
  std::vector<Function> kernels;
  std::vector<PlannedLaunch> launches;
  /// As in LaunchTable.
  size_t undoBegin = 0, commitBegin = 0;
};

/// `schedule` fits each function to the processor and binds it, in the order of `kernels`.
/// `planLibraryCall` may add to those.
LaunchPlan
planLaunches(const Module &module, llvm::function_ref<Binding(Function &kernel)> schedule,
             llvm::function_ref<PlannedLaunch(const Call &, std::vector<Function> &kernels)>
                 planLibraryCall);

/// Gives the entry's Locals their places in the arena, and its sizes a Formula. `code` has an entry
/// for each kernel of the plan.
Program makeProgram(const Module &module, const LaunchPlan &plan,
                    llvm::ArrayRef<std::shared_ptr<const MachineCode>> code);

} // namespace sot::graph
