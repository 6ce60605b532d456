#include "graph/cpu/schedule.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Shorter loops fill no square of vectors, or do not repay the call that transposes a tile.
constexpr double kMinRowBytes = 16, kMinColumns = 8, kMinElements = 256;
constexpr size_t kMaxLoads = 4;

/// The members of pairs count too. A tile of those has the other members in every second row.
bool isInOrder(const Dim &stride) { return stride == 1 || stride == 2; }

bool walksAlong(const Operation &access, BlockId down, BlockId across) {
  const Dim stride = access.address.coefficient(across);
  // So few rows fill no two squares, and are as well picked out of whole vectors.
  const bool isNarrow = stride.isConstant() && stride.constant() > 0 &&
                        stride.constant() < 2 * kMaxUnrolledExtent && itemSize(access.dtype) >= 4;
  return access.kind == Operation::Load && access.operands.empty() &&
         isInOrder(access.address.coefficient(down)) && isScattered(stride) && !isNarrow;
}

/// The loop around `across` along which a load walks memory, if it can become the nearest one.
BlockId loopToTile(const Function &function, llvm::ArrayRef<BlockId> around, BlockId across) {
  for (BlockId loop : llvm::reverse(around)) {
    const Block &block = function.blocks[loop];
    if (!block.isParallel || !block.results.empty() ||
        (loop != around.back() && block.operations.size() > 1))
      break;
    if (llvm::any_of(function.blocks[across].operations,
                     [&](ValueId id) { return walksAlong(function[id], loop, across); }))
      return loop;
  }
  return around.back();
}

void interchange(Function &function, BlockId a, BlockId b) {
  std::swap(function.blocks[a].extent, function.blocks[b].extent);
  for (Operation &operation : function.operations) {
    const Dim difference = operation.address.coefficient(b) - operation.address.coefficient(a);
    if (difference == 0) continue;
    operation.address.add(a, difference);
    operation.address.add(b, -difference);
  }
}

} // namespace

std::optional<BlockId> addTiles(Function &function, Hints hints) {
  llvm::SmallVector<BlockId> around;
  BlockId across = 0;
  for (auto children = function.children(0); !children.empty();
       children = function.children(across)) {
    if (children.size() > 1) return std::nullopt;
    around.push_back(std::exchange(across, children[0]));
  }
  if (around.empty()) return std::nullopt;
  const BlockId down = around.back(), along = loopToTile(function, around, across);
  Block &outer = function.blocks[down], &inner = function.blocks[across];
  // The outer body runs once for each tile of its row, and a tile's iterations in another order.
  if (!outer.isParallel || function.hasEffects(down) || !outer.results.empty() ||
      !inner.results.empty())
    return std::nullopt;
  const double rows = estimate(function.blocks[along].extent, hints),
               columns = estimate(inner.extent, hints);
  if (columns < kMinColumns || rows * columns < kMinElements) return std::nullopt;

  llvm::SmallVector<Operation *, kMaxLoads> loads;
  bool writesInOrder = false;
  int widest = 1;
  unsigned longestStep = 1;
  for (ValueId id : inner.operations) {
    Operation &access = function.operations[id];
    const Dim step = access.address.coefficient(along);
    writesInOrder |=
        access.kind == Operation::Store && isInOrder(access.address.coefficient(across));
    if (!walksAlong(access, along, across) || loads.size() == kMaxLoads ||
        rows * itemSize(access.dtype) < kMinRowBytes)
      continue;
    loads.push_back(&access);
    if (step == 2) longestStep = 2;
    widest = std::max(widest, itemSize(access.dtype));
  }
  if (loads.empty() || !writesInOrder) return std::nullopt;
  interchange(function, along, down);
  for (Operation *load : loads) load->isTransposed = true;
  outer.schedule.tile = Tile::kRows / longestStep;
  inner.schedule.tile = Tile::kRowBytes / widest;
  return across;
}

} // namespace sot::graph
