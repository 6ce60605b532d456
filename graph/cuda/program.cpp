#include "graph/cuda/program.h"

#include "graph/codegen/launch_plan.h"
#include "graph/cuda/ptx.h"
#include "graph/runtime/cuda/kernel.h"

#include <stdexcept>

namespace sot::graph::cuda {
namespace {

/// What fusion makes for CUDA. It has no Locals, since a kernel finds equal values by itself.
bool isSupported(const Operation &operation) {
  switch (operation.kind) {
  case Operation::BufferParameter:
  case Operation::Constant:
  case Operation::Index:
  case Operation::Load:
  case Operation::Reduce:
  case Operation::Check:
  case Operation::Parallel: return true;
  case Operation::ScalarParameter: return operation.dtype == DType::F64;
  case Operation::Apply: return operation.op != Op::Assert;
  case Operation::Store: return operation.operands.size() == 1;
  default: return false;
  }
}

} // namespace

Program compileProgram(const Module &module, size_t maxKernels) {
  std::vector<BoundKernel> kernels;
  auto scheduleAndBind = [&](Function &function) {
    if (!llvm::all_of(function.operations, isSupported))
      throw std::invalid_argument("CUDA kernels hold only parallel loops over their parameters");
    // Whole vectors of the narrowest dtype move, which keeps every access as aligned as it was.
    Binding advanced;
    advanceBuffers(function, advanced, kVectorBytes);
    Shape zeros;
    KernelSchedule chosen = schedule(function, module.hints, zeros);
    Binding binding = bind(function, chosen);
    binding.offsets = std::move(advanced.offsets);
    binding.writes = std::move(advanced.writes);
    binding.fastIfZero = std::move(zeros);
    if (function.parameters.size() + binding.sizes.size() > kMaxParameters)
      throw std::invalid_argument("a CUDA kernel would have too many parameters");
    kernels.push_back({nullptr, std::move(chosen), binding.sizes.size()});
    return binding;
  };
  const LaunchPlan plan = planLaunches(
      module, scheduleAndBind, [](const Call &call, std::vector<Function> &) -> PlannedLaunch {
        throw std::invalid_argument("CUDA has no library kernel called " + call.library);
      });
  for (auto [kernel, function] : llvm::zip(kernels, plan.kernels)) kernel.function = &function;
  Program program = makeProgram(module, plan, compileKernels(kernels, maxKernels));
  program.table.device = Device::Cuda;
  return program;
}

} // namespace sot::graph::cuda
