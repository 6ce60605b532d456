#include "graph/cpu/schedule.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <cmath>

namespace sot::graph {
namespace {

/// In simple instructions: one pass of a loop, and combining the lanes of a vector.
constexpr double kLoopCost = 2, kHorizontalCost = 12;
/// And the time until the minimum or maximum of two floats is known, with its test for NaN.
constexpr double kExtremeLatency = 16;
/// The most expensive bodies that are unrolled four times, to hide the latency of accumulators, and
/// twice, to interleave chains that are too long for the processor to overlap.
constexpr double kCheapBody = 12, kLargeBody = 256;
constexpr unsigned kMaxUnroll = 4, kMaxAccumulators = 8;
/// A loop with this many pieces keeps all threads busy.
constexpr double kEnoughPieces = 32;
constexpr double kMinSharedCost = 2048, kLeastSymbolicTrips = 8;

class Vectorizer {
public:
  Vectorizer(Function &function, Hints hints, unsigned vectorBytes, bool floatTraps)
      : function_(function), hints_(hints), vectorBytes_(vectorBytes), floatTraps_(floatTraps),
        counters_(findCounters(function)) {}

  void run(bool isWhole) {
    for (Block &block : function_.blocks) block.schedule = {};
    for (Operation &operation : function_.operations) operation.isTransposed = false;
    const double cost = choose(0);
    if (isWhole) return;
    if (const auto inner = addTiles(function_, hints_)) useVectors(0, *inner, lanesFor(*inner));
    auto isFixed = [](const Block &block) { return block.extent.isConstant(); };
    if (cost >= kMinSharedCost || !llvm::all_of(function_.blocks, isFixed)) chooseSharedLoop();
  }

private:
  Block &block(BlockId id) const { return function_.blocks[id]; }
  double trips(BlockId loop) const { return std::max(1.0, estimate(block(loop).extent, hints_)); }
  /// Vectors across a short loop lose much if it grows, and vectors along it little if it does not.
  double likelyTrips(BlockId loop) const {
    const bool mayGrow = function_.children(loop).empty() && !block(loop).extent.isConstant();
    return std::max(trips(loop), mayGrow ? kLeastSymbolicTrips : 1);
  }
  bool varies(ValueId id, VarId var) const { return llvm::is_contained(counters_[id], var); }

  void forEachLoop(BlockId loop, llvm::function_ref<void(Block &, BlockId)> visit) const {
    visit(block(loop), loop);
    for (BlockId child : function_.children(loop)) forEachLoop(child, visit);
  }

  double costWithLanes(const Operation &operation, VarId var, unsigned lanes) const {
    if (!operation.accesses()) return costOf(operation);
    const Dim stride = operation.address.coefficient(var);
    const bool gathers = operation.kind == Operation::Load && !operation.operands.empty() &&
                         varies(operation.operands[0], var);
    const bool picksFreely =
        operation.kind == Operation::Load && vectorBytes_ == 64 && itemSize(operation.dtype) >= 4;
    const bool isClose = stride.isConstant() &&
                         std::abs(stride.constant()) <= kMaxUnrolledExtent * (picksFreely ? 2 : 1);
    if (gathers || !isClose) return 2.0 * lanes;
    const auto vectors = static_cast<double>(std::abs(stride.constant()));
    return vectors > 1 ? 2 * vectors : 1;
  }

  /// One pass of `loop` without its inner loops, when `var` has `lanes`.
  double ownCost(BlockId loop, VarId var, unsigned lanes) const {
    double cost = kLoopCost + static_cast<double>(block(loop).results.size());
    for (ValueId id : block(loop).operations) cost += costWithLanes(function_[id], var, lanes);
    return cost;
  }

  double passCost(BlockId loop, VarId var, unsigned lanes) const {
    double cost = ownCost(loop, var, lanes);
    // One vector has a single chain of extremes, each of which waits for the last.
    auto isExtreme = [&](ValueId id) {
      const Operation &result = function_[id];
      return isFloat(result.dtype) && (result.op == Op::ReduceMin || result.op == Op::ReduceMax);
    };
    if (loop != var && trips(var) <= lanes && llvm::any_of(block(loop).results, isExtreme))
      cost = std::max(cost, kExtremeLatency);
    for (BlockId child : function_.children(loop))
      cost += likelyTrips(child) * passCost(child, var, lanes);
    return cost;
  }

  /// As many as fill a vector with the widest type, but no more than a short loop has.
  unsigned lanesFor(BlockId loop) const {
    int widest = 1;
    auto note = [&](ValueId id) { widest = std::max(widest, itemSize(function_[id].dtype)); };
    // A search computes its index only once it has found the pass.
    const auto search = findSearch(function_, loop, floatTraps_);
    forEachLoop(loop, [&](const Block &inner, BlockId) {
      for (ValueId id : inner.operations) {
        const Operation &operation = function_[id];
        if (search && search->index &&
            (id == search->index || id == function_[inner.results[0]].operands[0]))
          continue;
        if (operation.isEffect())
          llvm::for_each(operation.operands, note);
        else if (!operation.isBuffer() && varies(id, loop))
          note(id);
      }
      if (!search) llvm::for_each(inner.results, note);
    });
    const uint64_t lanes = vectorBytes_ / widest;
    const Dim &extent = block(loop).extent;
    return extent.isConstant()
               ? std::min(lanes, std::bit_ceil<uint64_t>(std::max<int64_t>(extent.constant(), 1)))
               : lanes;
  }

  unsigned unrollFor(BlockId loop, unsigned lanes) const {
    double cost = 0;
    size_t accumulators = 0;
    forEachLoop(loop, [&](const Block &inner, BlockId id) {
      cost = std::max(cost, ownCost(id, loop, lanes));
      accumulators = std::max(accumulators, inner.results.size());
    });
    unsigned unroll = cost <= kLargeBody ? 2 : 1;
    if (accumulators > 0 && cost <= kCheapBody) unroll = kMaxUnroll;
    while (unroll > 1 && (unroll * accumulators > kMaxAccumulators || unroll * lanes > trips(loop)))
      unroll /= 2;
    return unroll;
  }

  /// Vectorises `loop` or loops inside it, whichever is cheaper, and returns the cost.
  double choose(BlockId loop) {
    const auto children = function_.children(loop);
    double inside = ownCost(loop, kNoVar, 1);
    for (BlockId child : children) inside += choose(child);
    inside *= likelyTrips(loop);
    if (!block(loop).isParallel) return inside;

    const unsigned lanes = lanesFor(loop);
    const double here = std::ceil(likelyTrips(loop) / lanes) * passCost(loop, loop, lanes) +
                        kHorizontalCost * static_cast<double>(block(loop).results.size());
    // A symbolic extent may turn out much greater than its hint.
    const bool mayGrow = children.empty() && !block(loop).extent.isConstant();
    if (lanes == 1 || (here >= inside && !mayGrow)) return inside;
    useVectors(loop, loop, lanes);
    return here;
  }

  /// Makes `loop` the only vector loop within `scope`.
  void useVectors(BlockId scope, BlockId loop, unsigned lanes) {
    forEachLoop(scope,
                [](Block &inner, BlockId) { inner.schedule = {.tile = inner.schedule.tile}; });
    block(loop).schedule.lanes = lanes;
    block(loop).schedule.unroll = unrollFor(loop, lanes);
    block(loop).schedule.isSearch = findSearch(function_, loop, floatTraps_).has_value();
  }

  /// Each thread runs the loops around the shared one in full, so those must have no effects.
  void chooseSharedLoop() {
    double best = 0;
    Schedule *shared = nullptr;
    for (BlockId outer = 0; best < kEnoughPieces && block(outer).schedule.lanes == 1;) {
      const auto children = function_.children(outer);
      if (children.size() != 1 || function_.hasEffects(outer)) break;
      outer = children[0];
      if (!block(outer).isParallel || !block(outer).results.empty()) break;
      if (const double pieces = trips(outer) / block(outer).schedule.granule(); pieces > best) {
        best = pieces;
        shared = &block(outer).schedule;
      }
    }
    if (shared) shared->isShared = true;
  }

  Function &function_;
  Hints hints_;
  unsigned vectorBytes_;
  bool floatTraps_;
  std::vector<VarList> counters_;
};

} // namespace

void vectorize(Function &function, Hints hints, unsigned vectorBytes, bool floatTraps,
               bool isWhole) {
  Vectorizer(function, hints, vectorBytes, floatTraps).run(isWhole);
}

} // namespace sot::graph
