// A line is never split or reordered. The speed comes from taking several lines, the lanes, at
// once.

#include "graph/runtime/library/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace sot::graph::library {
namespace {

/// As many lanes as hide the latency of a step, as fill a few vectors, and as keep their state in
/// the innermost cache.
constexpr int64_t kInterleavedLanes = 4, kVectorLanes = 16, kBlockLanes = 1024;

/// Integers are unsigned, so that they wrap around.
template <typename T, typename Total, bool kMultiplies> struct Accumulation {
  using Element = T;
  using State = Total;
  static constexpr bool kHasPositions = false;

  static State start(const Task &task) {
    if (kMultiplies) return 1;
    // Adding to -0 changes nothing.
    return task.attributes[3] != 0 ? Total{} : -Total{};
  }
  static T step(State &total, T x, int64_t) {
    total = kMultiplies ? total * x : total + x;
    return static_cast<T>(total);
  }
};

template <typename T, bool kIsMaximum> struct Extremum {
  using Element = T;
  struct State {
    T best;
    int64_t position;
  };
  static constexpr bool kHasPositions = true;

  static State start(const Task &) {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity)
      return {kIsMaximum ? -Limits::infinity() : Limits::infinity(), 0};
    else
      return {kIsMaximum ? Limits::min() : Limits::max(), 0};
  }
  static T step(State &state, T x, int64_t position) {
    const T high = kIsMaximum ? x : state.best, low = kIsMaximum ? state.best : x;
    bool wins = false;
    // The quiet comparison raises nothing for NaN.
    if constexpr (std::is_floating_point_v<T>)
      wins = std::isnan(x) || std::isgreaterequal(high, low);
    else
      wins = high >= low;
    if (wins) state = {x, position};
    return state.best;
  }
};

/// One `[positions, lanes]` matrix of an operand.
template <typename T> struct Lines {
  T *data;
  int64_t along, across;

  Lines(const Operand &operand, int64_t matrix)
      : data(reinterpret_cast<T *>(operand.data()) + operand.offset(matrix)),
        along(operand.stride(-2)), across(operand.stride(-1)) {}
  T *at(int64_t position, int64_t lane) const { return data + position * along + lane * across; }
};

template <typename Rule> class LineScan {
  using Element = typename Rule::Element;
  using State = typename Rule::State;

public:
  LineScan(const Task &task, int64_t matrix)
      : in_(task.operand(0), matrix), out_(task.out, matrix),
        positions_(task.operand(Rule::kHasPositions ? 1 : 0), Rule::kHasPositions ? matrix : 0),
        length_(task.out.size(-2)), start_(Rule::start(task)) {}

  /// Finishes a few lanes before it starts the next, with their state in registers.
  void byLines(Range lanes) const {
    for (; lanes.size() >= kInterleavedLanes; lanes.begin += kInterleavedLanes)
      interleave<kInterleavedLanes>(lanes.begin);
    for (; lanes.size() > 0; ++lanes.begin) interleave<1>(lanes.begin);
  }

  /// Takes each position for all lanes, which suits lanes that lie side by side.
  void byRows(Range lanes) const {
    State states[kBlockLanes];
    std::fill_n(states, lanes.size(), start_);
    const bool isDense = !Rule::kHasPositions && in_.across == 1 && out_.across == 1;
    for (int64_t position = 0; position < length_; ++position) {
      int64_t lane = lanes.begin;
      for (; isDense && lane + kVectorLanes <= lanes.end; lane += kVectorLanes)
        stepDensely(&states[lane - lanes.begin], in_.at(position, lane), out_.at(position, lane));
      for (; lane < lanes.end; ++lane) step(states[lane - lanes.begin], position, lane);
    }
  }

private:
  void step(State &state, int64_t position, int64_t lane) const {
    *out_.at(position, lane) = Rule::step(state, *in_.at(position, lane), position);
    if constexpr (Rule::kHasPositions) *positions_.at(position, lane) = state.position;
  }

  /// With a fixed count and no aliases, the compiler makes vectors of this.
  static void stepDensely(State *__restrict states, const Element *__restrict in,
                          Element *__restrict out) {
    for (int64_t lane = 0; lane < kVectorLanes; ++lane)
      out[lane] = Rule::step(states[lane], in[lane], 0);
  }

  template <int64_t kLanes> void interleave(int64_t first) const {
    // No store can change a copy, so its strides stay in registers.
    const LineScan copy = *this;
    State states[kLanes];
    std::fill_n(states, kLanes, start_);
    for (int64_t position = 0; position < copy.length_; ++position)
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLanes; ++lane) copy.step(states[lane], position, first + lane);
  }

  Lines<Element> in_, out_;
  Lines<int64_t> positions_;
  int64_t length_;
  State start_;
};

template <typename Rule> bool scanWith(const Task &task) {
  const Range lanes{0, task.out.size(-1)};
  const bool byRows = lanes.size() > kInterleavedLanes &&
                      std::abs(task.out.stride(-1)) < std::abs(task.out.stride(-2));
  const int64_t unit = byRows ? kVectorLanes : 1, matrices = task.out.matrixCount();
  const int64_t blocks =
      greatest(ceilDiv(lanes.size(), kBlockLanes),
               least(ceilDiv(task.team.threads, matrices), ceilDiv(lanes.size(), unit)));
  auto scanBlocks = [&](int64_t begin, int64_t end, int) {
    for (int64_t item = begin; item < end; ++item) {
      const LineScan<Rule> scan(task, item / blocks);
      const Range block = lanes.piece(item % blocks, blocks, unit);
      byRows ? scan.byRows(block) : scan.byLines(block);
    }
    return true;
  };
  const int64_t items = matrices * blocks;
  return task.team.share(items, ceilDiv(items, task.team.threads), scanBlocks);
}

template <bool kMultiplies> bool accumulate(const Task &task) {
  const bool isFloat = task.attributes[0] != 0, isLong = task.attributes[1] == 8;
  if (!isFloat)
    return isLong ? scanWith<Accumulation<uint64_t, uint64_t, kMultiplies>>(task)
                  : scanWith<Accumulation<uint32_t, uint32_t, kMultiplies>>(task);
  if (isLong) return scanWith<Accumulation<double, double, kMultiplies>>(task);
  return task.attributes[2] != 0 ? scanWith<Accumulation<float, double, kMultiplies>>(task)
                                 : scanWith<Accumulation<float, float, kMultiplies>>(task);
}

template <bool kIsMaximum> bool findExtrema(const Task &task) {
  const bool isFloat = task.attributes[0] != 0, isLong = task.attributes[1] == 8;
  if (!isFloat)
    return isLong ? scanWith<Extremum<int64_t, kIsMaximum>>(task)
                  : scanWith<Extremum<int32_t, kIsMaximum>>(task);
  return isLong ? scanWith<Extremum<double, kIsMaximum>>(task)
                : scanWith<Extremum<float, kIsMaximum>>(task);
}

} // namespace

bool scanSum(const Task &task) { return accumulate<false>(task); }
bool scanProduct(const Task &task) { return accumulate<true>(task); }
bool scanMaximum(const Task &task) { return findExtrema<true>(task); }
bool scanMinimum(const Task &task) { return findExtrema<false>(task); }

} // namespace sot::graph::library
