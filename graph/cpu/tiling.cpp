#include "graph/cpu/schedule.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Shorter loops fill no square of vectors, or do not repay the call that transposes a tile.
constexpr double kMinRowBytes = 16, kMinColumns = 8, kMinElements = 256;
constexpr size_t kMaxLoads = 4;

/// The members of pairs count too. A tile of those has the other members in every second row.
bool isInOrder(const Dim &stride) { return stride == 1 || stride == 2; }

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
  unsigned longestStep = 1;
  for (ValueId id : inner.operations) {
    Operation &access = function.operations[id];
    const Dim stride = access.address.coefficient(across);
    const Dim step = access.address.coefficient(down);
    writesInOrder |= access.kind == Operation::Store && isInOrder(stride);
    if (access.kind != Operation::Load || !access.operands.empty() || loads.size() == kMaxLoads ||
        !isInOrder(step) || !isScattered(stride) || rows * itemSize(access.dtype) < kMinRowBytes)
      continue;
    loads.push_back(&access);
    if (step == 2) longestStep = 2;
    widest = std::max(widest, itemSize(access.dtype));
  }
  if (loads.empty() || !writesInOrder) return std::nullopt;
  for (Operation *load : loads) load->isTransposed = true;
  outer.schedule.tile = Tile::kRows / longestStep;
  inner.schedule.tile = Tile::kRowBytes / widest;
  return across;
}

} // namespace sot::graph
