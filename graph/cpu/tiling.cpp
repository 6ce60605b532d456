#include "graph/cpu/schedule.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Shorter loops fill no square of vectors, or do not repay the call that transposes a tile.
constexpr double kMinRowBytes = 16, kMinColumns = 8, kMinElements = 256;
constexpr size_t kMaxLoads = 4;

} // namespace

std::optional<BlockId> addTiles(Function &function, Hints hints) {
  BlockId down = 0, across = 0;
  for (auto children = function.children(0); !children.empty();
       children = function.children(across)) {
    if (children.size() > 1) return std::nullopt;
    down = std::exchange(across, children[0]);
  }
  Block &outer = function.blocks[down], &inner = function.blocks[across];
  // The outer body runs once for each tile of its row, and a tile's iterations in another order.
  if (!outer.isParallel || function.hasEffects(down) || !outer.results.empty() ||
      !inner.results.empty())
    return std::nullopt;
  const double rows = estimate(outer.extent, hints), columns = estimate(inner.extent, hints);
  if (columns < kMinColumns || rows * columns < kMinElements) return std::nullopt;

  llvm::SmallVector<Operation *, kMaxLoads> loads;
  bool writesInOrder = false;
  int widest = 1;
  for (ValueId id : inner.operations) {
    Operation &access = function.operations[id];
    const Dim stride = access.address.coefficient(across);
    writesInOrder |= access.kind == Operation::Store && stride == 1;
    if (access.kind != Operation::Load || !access.operands.empty() || loads.size() == kMaxLoads ||
        access.address.coefficient(down) != 1 || !isScattered(stride) ||
        rows * itemSize(access.dtype) < kMinRowBytes)
      continue;
    loads.push_back(&access);
    widest = std::max(widest, itemSize(access.dtype));
  }
  if (loads.empty() || !writesInOrder) return std::nullopt;
  for (Operation *load : loads) load->isTransposed = true;
  outer.schedule.tile = Tile::kRows;
  inner.schedule.tile = Tile::kRowBytes / widest;
  return across;
}

} // namespace sot::graph
