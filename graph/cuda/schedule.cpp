// The outer loops go to the grid, and a team of threads shares the loops inside them. The team lies
// along whichever of the two walks memory, so that a warp's accesses are coalesced.

#include "graph/cuda/schedule.h"

#include "graph/cuda/accesses.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <cmath>

namespace sot::graph::cuda {
namespace {

/// The larger block is for long rows. It still leaves each thread 128 registers.
constexpr unsigned kBlockThreads = 256, kMaxBlockThreads = 512;
/// Enough to fill half of 128 multiprocessors.
constexpr double kBusyThreads = 128 * 1024;
/// The threads along each side of a tile, and the fewest whose vectors fill a cache line.
constexpr unsigned kTileThreads = 8, kLineThreads = 8;
constexpr unsigned kSerialUnroll = 4;

unsigned limited(double count) { return static_cast<unsigned>(std::clamp(count, 1.0, 0x1p30)); }
unsigned powerBelow(double count) { return std::bit_floor(limited(count)); }
unsigned powerAbove(double count) { return std::bit_ceil(limited(std::ceil(count))); }

class Scheduler {
public:
  Scheduler(Function &function, llvm::ArrayRef<int64_t> hints)
      : function_(function), accesses_(function, hints), most_(accesses_.mostElements()),
        wanted_(accesses_.wantedElements()) {}

  KernelSchedule run(Shape &zeros) && {
    Band &grid = addBand(0, Band::Grid);
    const bool hasRows = accesses_.bytesWithin(grid.loops.back()) > bytesAlong(grid);
    result_.teamsAreContiguous = hasRows;
    if (hasRows || !addTiles(grid)) addDigits(grid, hasRows ? 1 : most_);
    addInnerBands(grid, false);
    if (const Band *busiest = busiestTeamBand())
      result_.team = hasRows ? teamForRows(grid, *busiest) : teamForColumns(grid, *busiest);
    result_.threads =
        std::clamp(powerAbove(itemsOf(grid) * result_.team), std::max(kWarpSize, result_.team),
                   std::max(kBlockThreads, result_.team));

    const unsigned wantedItems = wanted_ / unrollWithin(grid, lanesOf(grid));
    grid.unroll =
        powerBelow(std::min<double>(wantedItems, itemsOf(grid) * result_.team / kBusyThreads));
    accesses_.specialize(result_, zeros);
    return std::move(result_);
  }

private:
  double itemsOf(const Band &band) const { return accesses_.typical(band.items); }
  Schedule &scheduleOf(BlockId loop) { return function_.blocks[loop].schedule; }

  double bytesAlong(const Band &band) const {
    double bytes = 0;
    for (BlockId loop : band.loops) bytes += accesses_.bytesAlong(loop);
    return bytes;
  }

  unsigned lanesOf(const Band &band) const {
    unsigned lanes = 1;
    for (BlockId loop : band.loops) lanes *= function_.blocks[loop].schedule.lanes;
    return lanes;
  }

  /// Whether the results of `inner` are only reduced further, to be all those of `outer`.
  bool passesResultsOn(const Block &outer, const Block &inner) const {
    auto isInner = [&](ValueId id) { return llvm::is_contained(inner.results, id); };
    return llvm::all_of(outer.results,
                        [&](ValueId id) {
                          const ValueId term = function_[id].operands[0];
                          return isInner(term) && function_[term].op == function_[id].op;
                        }) &&
           llvm::none_of(outer.operations,
                         [&](ValueId id) { return llvm::any_of(function_[id].operands, isInner); });
  }

  /// An outer loop's effects fall to the item that has the first pass of the inner ones. So there
  /// must be one, and no other item may need what they overwrite.
  Band &addBand(BlockId first, Band::Kind kind) {
    Band &band = result_.bands[first] = {kind, {first}};
    for (bool hasEffects = false;;) {
      const auto children = function_.children(band.loops.back());
      if (children.size() != 1) return band;
      const Block &outer = function_.blocks[band.loops.back()],
                  &inner = function_.blocks[children[0]];
      hasEffects |= function_.hasEffects(band.loops.back());
      if (!passesResultsOn(outer, inner) ||
          (hasEffects && (!inner.extent.isConstant() || inner.extent == 0)) ||
          llvm::any_of(outer.operations,
                       [&](ValueId id) { return isUpdate(function_, function_[id]); }))
        return band;
      band.loops.push_back(children[0]);
    }
  }

  /// The band's loops, by the bytes along them; the inner first among equals.
  VarList byBytes(const Band &band) const {
    VarList loops = band.loops;
    llvm::sort(loops, [&](BlockId a, BlockId b) {
      return std::pair(accesses_.bytesAlong(a), a) > std::pair(accesses_.bytesAlong(b), b);
    });
    return loops;
  }

  void addDigit(Band &band, BlockId loop, const Dim &radix, unsigned weight) {
    if (radix != 1) band.digits.push_back({loop, radix, weight});
    band.items *= radix;
  }

  /// Adds what is left of each loop, beginning with `fastest` and then from the inside.
  void addRemainingDigits(Band &band, BlockId fastest) {
    auto add = [&](BlockId loop) {
      const unsigned weight = scheduleOf(loop).granule();
      addDigit(band, loop, ceilDiv(function_.blocks[loop].extent, weight), weight);
    };
    add(fastest);
    for (BlockId loop : llvm::reverse(band.loops))
      if (loop != fastest) add(loop);
  }

  void addDigits(Band &band, unsigned mostLanes) {
    const BlockId fastest = byBytes(band)[0];
    scheduleOf(fastest).lanes = accesses_.lanesFor(fastest, mostLanes);
    addRemainingDigits(band, fastest);
  }

  /// Where memory runs along two loops, a warp takes a patch of both, and each thread transposes
  /// its own part in registers. Whole sectors then move on both sides.
  bool addTiles(Band &grid) {
    VarList sides = byBytes(grid);
    if (sides.size() < 2 || 8 * accesses_.bytesAlong(sides[1]) <= accesses_.bytesAlong(sides[0]) ||
        std::min(accesses_.extentOf(sides[0]), accesses_.extentOf(sides[1])) < kTileThreads ||
        !function_.children(grid.loops.back()).empty())
      return false;
    sides.truncate(2);
    if (accesses_.storedAlong(sides[1]) > accesses_.storedAlong(sides[0]))
      std::swap(sides[0], sides[1]);
    unsigned room = most_;
    for (BlockId loop : sides) {
      const unsigned lanes = accesses_.lanesFor(
          loop, std::min({room, 4U, limited(accesses_.extentOf(loop) / kTileThreads)}));
      room /= lanes;
      scheduleOf(loop) = {.lanes = lanes, .tile = kTileThreads * lanes};
      addDigit(grid, loop, kTileThreads, lanes);
    }
    addRemainingDigits(grid, sides[0]);
    return true;
  }

  void addInnerBands(const Band &around, bool hasTeam) {
    for (BlockId first : function_.children(around.loops.back())) {
      Band &band = addBand(first, Band::Serial);
      const bool leavesTeam =
          result_.teamsAreContiguous && accesses_.bytesWithin(band.loops.back()) > bytesAlong(band);
      if (!hasTeam && !leavesTeam) band.kind = Band::Team;
      addDigits(band, band.kind == Band::Team && result_.teamsAreContiguous ? most_ : 1);
      addInnerBands(band, hasTeam || band.kind == Band::Team);
    }
  }

  const Band *busiestTeamBand() const {
    const Band *busiest = nullptr;
    for (const auto &[first, band] : result_.bands)
      if (band.kind == Band::Team && (!busiest || itemsOf(band) > itemsOf(*busiest)))
        busiest = &band;
    return busiest;
  }

  unsigned teamForRows(const Band &grid, const Band &row) const {
    const double items = itemsOf(row);
    const unsigned lanes = lanesOf(row);
    unsigned team = std::min(powerBelow(items / std::max(wanted_ / lanes, 1U)), kBlockThreads);
    // A row that stays in registers is read once.
    if (const unsigned room = most_ / lanes; items > team * room) team *= 2;
    team = std::max({team, lanes > 1 ? kLineThreads : kWarpSize,
                     powerBelow(kBusyThreads / std::max(itemsOf(grid), 1.0))});
    return std::min({team, powerAbove(items), kMaxBlockThreads});
  }

  unsigned teamForColumns(const Band &grid, const Band &column) const {
    const unsigned across =
        std::min(powerAbove(itemsOf(grid)), lanesOf(grid) > 1 ? kLineThreads : kWarpSize);
    return std::min({powerAbove(kBusyThreads / std::max(itemsOf(grid), 1.0)),
                     powerBelow(itemsOf(column) / kSerialUnroll), kBlockThreads / across});
  }

  /// Given the elements that a thread holds at once in `around`, returns the most within it.
  unsigned unrollWithin(const Band &around, unsigned elements) {
    unsigned greatest = elements;
    for (BlockId first : function_.children(around.loops.back())) {
      Band &band = result_.bands.at(first);
      const unsigned held = elements * lanesOf(band), room = std::max(most_ / held, 1U);
      const unsigned steps = limited(std::ceil(itemsOf(band) / result_.threadsOf(band)));
      if (!function_.children(band.loops.back()).empty())
        band.unroll = 1;
      else if (band.kind == Band::Team && band.items.isConstant() && steps <= room)
        band.unroll = steps;
      else
        band.unroll = std::min({steps, room, std::max(wanted_ / held, kSerialUnroll)});
      greatest = std::max(greatest, unrollWithin(band, held * band.unroll));
    }
    return greatest;
  }

  Function &function_;
  Accesses accesses_;
  unsigned most_, wanted_;
  KernelSchedule result_;
};

} // namespace

KernelSchedule schedule(Function &function, llvm::ArrayRef<int64_t> hints, Shape &zeros) {
  return Scheduler(function, hints).run(zeros);
}

} // namespace sot::graph::cuda
