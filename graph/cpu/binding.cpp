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

/// The first offset goes into the pointer, so that the rows of an unrolled loop share a kernel.
void advanceBuffers(Function &function, Binding &binding) {
  std::vector<std::optional<Dim>> offsets(function.operations.size());
  std::vector<bool> writes(function.operations.size());
  for (Operation &access : function.operations) {
    if (!access.accesses() || function[access.buffer].kind == Operation::Local) continue;
    std::optional<Dim> &first = offsets[access.buffer];
    if (!first) first = access.address.offset;
    access.address.offset -= *first;
    if (access.kind == Operation::Store) writes[access.buffer] = true;
  }
  for (ValueId id : function.parameters) {
    binding.offsets.push_back(offsets[id].value_or(0));
    binding.writes.push_back(writes[id]);
    if (!function[id].isBuffer()) binding.work += 1;
  }
}

} // namespace

Binding bindSizes(Function &function) {
  Binding binding;
  binding.scratchBytes =
      llvm::count_if(function.operations, std::mem_fn(&Operation::isTransposed)) * Tile::kBytes;
  binding.work = measureBlock(function, 0, 1, binding);
  advanceBuffers(function, binding);
  function.forEachSize([&](Dim &size) {
    if (size.isConstant()) return;
    const auto number = llvm::find(binding.sizes, size) - binding.sizes.begin();
    if (number == std::ssize(binding.sizes)) binding.sizes.push_back(size);
    size = Dim::symbol(number);
  });
  return binding;
}

} // namespace sot::graph
