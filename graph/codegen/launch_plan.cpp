#include "graph/codegen/launch_plan.h"

#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {
namespace {

class LaunchPlanner {
public:
  using Scheduler = llvm::function_ref<Binding(Function &)>;
  using LibraryPlanner = llvm::function_ref<PlannedLaunch(const Call &, std::vector<Function> &)>;

  LaunchPlanner(const Module &module, Scheduler schedule, LibraryPlanner planLibraryCall)
      : module_(module), entry_(module.functions.back()), schedule_(schedule),
        planLibraryCall_(planLibraryCall), launches_(module.functions.size()) {}

  LaunchPlan run() && {
    plan_.kernels.reserve(module_.functions.size());
    addLaunches(0);
    return std::move(plan_);
  }

private:
  void addLaunches(BlockId block) {
    for (ValueId id : entry_.blocks[block].operations) {
      const Operation &operation = entry_[id];
      if (operation.kind == Operation::OnFailure) addUndoStage(operation.block);
      if (operation.kind != Operation::Call) continue;
      const Call &call = entry_.calls[operation.literal];
      plan_.launches.push_back(call.callee ? launchOf(*call.callee, call)
                                           : planLibraryCall_(call, plan_.kernels));
    }
  }

  void addUndoStage(BlockId block) {
    plan_.undoBegin = plan_.launches.size();
    const size_t writers = llvm::count_if(plan_.launches, std::mem_fn(&PlannedLaunch::writesInput));
    addLaunches(block);
    plan_.commitBegin = plan_.launches.size();
    if (plan_.commitBegin - plan_.undoBegin != writers)
      throw std::invalid_argument("a failure must undo each call that wrote an input");
  }

  /// A launch of a function, still without arguments.
  const PlannedLaunch &schedule(uint32_t callee) {
    std::optional<PlannedLaunch> &launch = launches_[callee];
    if (launch) return *launch;
    Function &kernel = plan_.kernels.emplace_back(module_.functions[callee]);
    return launch.emplace(PlannedLaunch{.kernel = static_cast<uint32_t>(plan_.kernels.size() - 1),
                                        .binding = schedule_(kernel)});
  }

  PlannedLaunch launchOf(uint32_t callee, const Call &call) {
    PlannedLaunch launch = schedule(callee);
    const Binding &binding = launch.binding;
    for (auto [argument, offset, writes] :
         llvm::zip(call.arguments, binding.offsets, binding.writes)) {
      launch.arguments.push_back(
          {PlannedArgument::Value, argument.value, argument.offset + offset});
      launch.writesInput |= writes && entry_[argument.value].kind == Operation::Input;
    }
    for (const Dim &size : binding.sizes)
      launch.arguments.push_back({PlannedArgument::Integer, 0, size});
    return launch;
  }

  const Module &module_;
  const Function &entry_;
  Scheduler schedule_;
  LibraryPlanner planLibraryCall_;
  std::vector<std::optional<PlannedLaunch>> launches_;
  LaunchPlan plan_;
};

} // namespace

LaunchPlan planLaunches(const Module &module, LaunchPlanner::Scheduler schedule,
                        LaunchPlanner::LibraryPlanner planLibraryCall) {
  return LaunchPlanner(module, schedule, planLibraryCall).run();
}

} // namespace sot::graph
