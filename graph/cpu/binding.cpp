#include "graph/cpu/schedule.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

constexpr int64_t kCacheLine = 64;

/// Notes the work, the shared loop and the scratch memory of a block within a vector of `width`.
Dim measureBlock(Function &function, BlockId id, unsigned width, Binding &binding) {
  const Block &block = function.blocks[id];
  width *= block.schedule.width();
  if (block.schedule.isShared) {
    binding.extent = block.extent;
    binding.granule = block.schedule.granule();
    // Short ranges of an inner loop would walk memory in narrow columns.
    constexpr int64_t kLongRow = 1024;
    if (function.children(id).empty() && !llvm::is_contained(function.children(0), id))
      binding.leastPolledRange = kLongRow;
  }
  Dim work = std::ssize(block.results);
  for (ValueId value : block.operations) {
    Operation &operation = function.operations[value];
    work += costOf(operation);
    for (unsigned i = 0; i < operation.blockCount(); ++i)
      work += measureBlock(function, operation.block + i, width, binding);
    if (operation.kind != Operation::Local) continue;
    // Each lane has a Local of its own.
    const Dim bytes = operation.size * itemSize(operation.dtype) * width;
    operation.address.offset = binding.scratchBytes;
    binding.scratchBytes += floorDiv(bytes + (kCacheLine - 1), kCacheLine) * kCacheLine;
  }
  return work * block.extent;
}

} // namespace

Binding bindSizes(Function &function) {
  Binding binding;
  binding.scratchBytes =
      llvm::count_if(function.operations, std::mem_fn(&Operation::isTransposed)) * Tile::kBytes;
  binding.work = measureBlock(function, 0, 1, binding);
  advanceBuffers(function, binding);
  function.forEachSize([&](Dim &size) { bindSize(size, binding); });
  return binding;
}

} // namespace sot::graph
