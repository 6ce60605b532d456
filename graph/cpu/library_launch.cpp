#include "graph/cpu/launches.h"
#include "graph/runtime/library/kernels.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

void addInteger(PlannedLaunch &launch, const Dim &value) {
  launch.arguments.push_back({PlannedArgument::Integer, 0, value});
}

library::Element elementOf(DType dtype) {
  switch (dtype) {
  case DType::F32: return library::Element::Float32;
  case DType::F16: return library::Element::Float16;
  case DType::BF16: return library::Element::BFloat16;
  case DType::F64: return library::Element::Float64;
  case DType::I8: return library::Element::Int8;
  default: return library::Element::Other;
  }
}

/// Puts an epilogue into two loops over one block of the result. Its symbols are the block's rows
/// and columns, and then `strides`, so that layers of different sizes share it.
void loopOverBlock(Function &kernel, const Call &call, Shape &strides) {
  const unsigned inner = call.arguments[0].strides.end()[-2] == 1 ? 0 : 1;
  kernel.blocks.push_back({.extent = Dim::symbol(1 - inner), .isParallel = true});
  kernel.blocks.push_back({.extent = Dim::symbol(inner), .isParallel = true});
  std::vector<Affine> addresses(kernel.operations.size());
  for (auto [id, argument] : llvm::zip(kernel.parameters, call.epilogueArguments))
    for (auto [axis, stride] : llvm::enumerate(llvm::ArrayRef(argument.strides).take_back(2))) {
      const bool isPlain = stride == 0 || stride == 1;
      addresses[id].add(axis == inner ? 2 : 1, isPlain ? stride : Dim::symbol(2 + strides.size()));
      if (!isPlain) strides.push_back(stride);
    }

  std::vector<BlockId> homes(kernel.operations.size());
  for (ValueId id : std::exchange(kernel.blocks[0].operations, {})) {
    Operation &operation = kernel.operations[id];
    if (operation.accesses()) operation.address = addresses[operation.buffer];
    if (!operation.address.terms.empty()) homes[id] = operation.address.terms.back().var;
    for (ValueId operand : operation.operands) homes[id] = std::max(homes[id], homes[operand]);
    kernel.blocks[operation.isEffect() ? 2 : homes[id]].operations.push_back(id);
  }
  for (BlockId loop : {1, 2}) kernel.append(loop - 1, {.kind = Operation::Parallel, .block = loop});
}

/// Each argument of the kernel is a constant, and factors for the block's position and size.
void addEpilogue(Function &kernel, const Call &call, unsigned vectorBytes, PlannedLaunch &launch) {
  constexpr int64_t kTypicalSize = 64;
  Shape strides;
  loopOverBlock(kernel, call, strides);
  vectorize(kernel, std::vector(2 + strides.size(), kTypicalSize), vectorBytes, false, true);
  const Binding binding = bindSizes(kernel);

  const size_t rank = call.arguments[0].shape.size();
  auto addFormula = [&](PlannedArgument constant, Shape factors) {
    launch.arguments.push_back(std::move(constant));
    factors.resize(rank + 2);
    for (const Dim &factor : factors) addInteger(launch, factor);
  };
  addInteger(launch, std::ssize(kernel.parameters) + std::ssize(binding.sizes));
  for (auto [id, argument] : llvm::zip(kernel.parameters, call.epilogueArguments)) {
    Shape factors = argument.strides;
    for (Dim &factor : factors) factor *= itemSize(kernel[id].dtype);
    addFormula({PlannedArgument::Value, argument.value, argument.offset}, factors);
  }
  for (const Dim &size : binding.sizes) {
    const unsigned symbol = size.asSymbol().value_or(0);
    Shape factors(rank + 2);
    if (symbol < 2) factors[rank + symbol] = 1;
    addFormula({PlannedArgument::Integer, 0, symbol < 2 ? 0 : strides[symbol - 2]}, factors);
  }
}

} // namespace

PlannedLaunch planLibraryLaunch(const Module &module, const Call &call, unsigned vectorBytes,
                                std::vector<Function> &kernels) {
  PlannedLaunch launch{.library = call.library, .arguments = {2, {PlannedArgument::Integer}}};
  const Function &entry = module.functions.back();
  for (const Call::Argument &tensor : call.arguments) {
    launch.arguments.push_back({PlannedArgument::Value, tensor.value, tensor.offset});
    addInteger(launch, static_cast<int64_t>(elementOf(entry[tensor.value].dtype)));
    addInteger(launch, std::ssize(tensor.shape));
    for (auto [size, stride] : llvm::zip(tensor.shape, tensor.strides)) {
      addInteger(launch, size);
      addInteger(launch, stride);
    }
  }
  launch.arguments[0].value = std::ssize(launch.arguments);
  for (const Dim &attribute : call.attributes) addInteger(launch, attribute);
  launch.arguments[1].value = std::ssize(launch.arguments);
  if (call.epilogue) {
    launch.arguments.push_back({PlannedArgument::Kernel, static_cast<uint32_t>(kernels.size())});
    addEpilogue(kernels.emplace_back(module.functions[*call.epilogue]), call, vectorBytes, launch);
  } else {
    addInteger(launch, 0);
  }

  constexpr int64_t kLineFloats = 16;
  const Dim floats = call.extraScratchFloats + library::kScratchFloats;
  launch.binding.scratchBytes =
      floorDiv(floats, kLineFloats) * (kLineFloats * itemSize(DType::F32));
  launch.binding.work = call.work;
  return launch;
}

} // namespace sot::graph
