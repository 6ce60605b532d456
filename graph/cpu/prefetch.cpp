#include "graph/cpu/schedule.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Less than this is probably in the cache already.
constexpr double kMinStreamBytes = 256 << 10;
constexpr double kMaxRowBytes = 32 << 10;
/// The hardware prefetcher stops at the end of each page, which this distance bridges.
constexpr int64_t kAheadBytes = 2048;
/// Many rows are read side by side, so each needs less of a lead.
constexpr int64_t kColumnAheadBytes = 256;
constexpr double kMaxSlabBytes = 256 << 10;

/// The accesses in `loop` that walk through much memory, in order as `along` counts.
std::vector<Operation> streamsOf(const Function &function, BlockId loop, VarId along, Hints hints) {
  std::vector<Operation> streams;
  for (ValueId id : function.blocks[loop].operations) {
    const Operation &access = function[id];
    const bool isPlain = access.kind == Operation::Store ||
                         (access.kind == Operation::Load && access.operands.empty());
    if (!isPlain || function[access.buffer].kind == Operation::Local) continue;
    double bytes = itemSize(access.dtype);
    for (const Affine::Term &term : access.address.terms)
      bytes *= estimate(function.blocks[term.var].extent, hints);
    if (access.address.coefficient(along) == 1 && bytes >= kMinStreamBytes)
      streams.push_back({.kind = Operation::Prefetch,
                         .dtype = access.dtype,
                         .buffer = access.buffer,
                         .address = access.address});
  }
  return streams;
}

void addPrefetch(Function &function, BlockId loop, Operation stream, const Dim &distance) {
  for (ValueId id : function.blocks[loop].operations)
    if (function[id].kind == Operation::Prefetch && function[id].buffer == stream.buffer) return;
  stream.address.offset += distance;
  function.append(loop, std::move(stream));
}

/// `down` runs inside the vector loop `across`, so it walks down a strip of columns, which the
/// hardware prefetcher does not follow. Of a stack of small dense slabs, the next is fetched in
/// order meanwhile. Otherwise each row is fetched a little ahead.
void prefetchColumns(Function &function, BlockId across, BlockId down, Hints hints) {
  const Dim rows = function.blocks[down].extent, columns = function.blocks[across].extent;
  for (Operation &stream : streamsOf(function, down, across, hints)) {
    const int bytes = itemSize(stream.dtype);
    const Dim stride = stream.address.coefficient(down), slab = rows * columns;
    if (stride == 0) continue;
    auto stepsBySlab = [&](const Affine::Term &term) { return term.coefficient == slab; };
    if (stride == columns && estimate(slab, hints) * bytes <= kMaxSlabBytes &&
        llvm::any_of(stream.address.terms, stepsBySlab)) {
      stream.address.add(across, rows - 1);
      stream.address.add(down, Dim(function.blocks[across].schedule.width()) - stride);
      addPrefetch(function, down, stream, slab);
    } else {
      addPrefetch(function, down, stream, kColumnAheadBytes / bytes);
    }
  }
}

/// `passes` go over one row of `outer`. The busiest fetches the next row for all of them.
void prefetchNextRow(Function &function, BlockId outer, llvm::ArrayRef<BlockId> passes,
                     Hints hints) {
  auto cost = [&](BlockId loop) {
    int sum = 0;
    for (ValueId id : function.blocks[loop].operations)
      if (const Operation &value = function[id];
          value.hasValue() &&
          !(value.accesses() && function[value.buffer].kind == Operation::Local))
        sum += costOf(value);
    return sum;
  };
  const BlockId busiest =
      *llvm::max_element(passes, [&](BlockId a, BlockId b) { return cost(a) < cost(b); });
  const Dim &columns = function.blocks[busiest].extent;
  for (BlockId pass : passes) {
    if (function.blocks[pass].extent != columns) continue;
    for (Operation &stream : streamsOf(function, pass, pass, hints)) {
      if (estimate(columns, hints) * itemSize(stream.dtype) > kMaxRowBytes) continue;
      stream.address.add(pass, -1);
      stream.address.add(busiest, 1);
      addPrefetch(function, busiest, stream, stream.address.coefficient(outer));
    }
  }
}

} // namespace

void addPrefetches(Function &function, Hints hints) {
  for (BlockId outer = 0; outer < function.blocks.size(); ++outer) {
    auto passes = function.children(outer);
    if (function.blocks[outer].schedule.lanes > 1 && !passes.empty() &&
        function.children(passes[0]).empty())
      prefetchColumns(function, outer, passes[0], hints);
    llvm::erase_if(passes, [&](BlockId id) {
      return function.blocks[id].schedule.lanes == 1 || !function.children(id).empty();
    });
    if (passes.size() == 1)
      for (const Operation &stream : streamsOf(function, passes[0], passes[0], hints))
        addPrefetch(function, passes[0], stream, kAheadBytes / itemSize(stream.dtype));
    if (function.blocks[outer].isParallel && passes.size() > 1)
      prefetchNextRow(function, outer, passes, hints);
  }
}

} // namespace sot::graph
