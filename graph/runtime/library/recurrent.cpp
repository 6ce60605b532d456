#include "graph/runtime/library/kernels.h"

namespace sot::graph::library {
namespace {

/// The sequences in one piece of a step. Weights that fewer states than the second multiply are
/// read where they lie.
constexpr int64_t kPieceRows = 48, kMinPackedUses = 8;
/// A step of fewer multiplications is over before another thread could join in.
constexpr int64_t kMinSharedStep = 1 << 16;

class Layer {
public:
  explicit Layer(const Task &task)
      : task_(task), simd_(task.simd), kind_(static_cast<Cell>(task.attributes[0])),
        gates_(gatesOf(kind_)), steps_(task.out.size(0) - 1), rows_(task.out.size(1)),
        size_(task.out.size(2)), packs_(rows_ * steps_ >= kMinPackedUses),
        // `dots` takes three or four columns at once.
        width_(packs_ ? simd_.panelVectors * simd_.lanes : 3 * kMaxLanes),
        blocks_(ceilDiv(size_, width_)), terms_(task.operand(0)),
        weights_(task.operand(1).source(0)), bias_{task.operand(2).data(), size_, 1},
        first_(task.operand(3).matrix(0)), cells_(task.out.matrix(steps_)) {}

  bool run() const {
    simd_.transfer(task_.operand(4).matrix(0), cells_, rows_, size_, false);
    Team team = task_.team;
    if (rows_ * gates_ * size_ * size_ < kMinSharedStep) team.threads = 1;
    team.polls = ceilDiv(team.polls, greatest(steps_, 1));
    auto forEach = [&](int64_t count, auto visit) {
      return team.share(count, count, [&](int64_t begin, int64_t end, int worker) {
        for (int64_t piece = begin; piece < end; ++piece) visit(piece, worker);
        return true;
      });
    };
    if (packs_ && !forEach(blocks_, [&](int64_t block, int) { pack(block); })) return false;
    const int64_t parts = ceilDiv(rows_, kPieceRows);
    for (int64_t step = 0; step < steps_; ++step) {
      auto visit = [&](int64_t piece, int worker) {
        advance(step, piece / parts, Range{0, rows_}.piece(piece % parts, parts), worker);
      };
      if (!forEach(blocks_ * parts, visit) || !task_.isFinite(step, {0, rows_}, {0, size_}))
        return false;
    }
    return task_.isFinite(steps_, {0, rows_}, {0, size_});
  }

private:
  int64_t unitsIn(int64_t block) const { return least(width_, size_ - block * width_); }
  Source weightsOf(int64_t block, int64_t gate) const {
    return weights_.from(gate * size_ + block * width_, 0);
  }
  /// All threads share the panels, which follow the first one's own scratch memory.
  float *panelOf(int64_t block, int64_t gate) const {
    return task_.scratch(0) + kScratchFloats + (block * gates_ + gate) * width_ * size_;
  }

  void pack(int64_t block) const {
    for (int64_t gate = 0; gate < gates_; ++gate)
      simd_.floats.pack(weightsOf(block, gate), panelOf(block, gate), unitsIn(block), size_);
  }

  void advance(int64_t step, int64_t block, Range rows, int worker) const {
    const Matrix before = step == 0 ? first_ : task_.out.matrix(step - 1);
    const Matrix sums{task_.scratch(worker), gates_ * width_, 1}, some = before.from(rows.begin, 0);
    const int64_t unit = block * width_, units = unitsIn(block);
    const int64_t vectors = ceilDiv(units, simd_.lanes);
    for (int64_t gate = 0; gate < gates_; ++gate) {
      if (packs_)
        simd_.floats.multiply({panelOf(block, gate), vectors * simd_.lanes, vectors, some,
                               rows.size(), size_, sums.at(0, gate * width_), sums.rowStride});
      else
        simd_.floats.dots(some, weightsOf(block, gate), sums.from(0, gate * width_), rows.size(),
                          units, size_);
    }
    const Matrix terms = terms_.matrix(step), after = task_.out.matrix(step);
    for (int64_t row = rows.begin; row < rows.end; ++row)
      simd_.stepCells(kind_,
                      {.terms = {terms.at(row, unit), size_, 1},
                       .sums = {sums.at(row - rows.begin, 0), width_, 1},
                       .bias = bias_.from(0, unit),
                       .before = before.at(row, unit),
                       .cell = cells_.at(row, unit),
                       .after = after.at(row, unit)},
                      units);
  }

  const Task &task_;
  const Simd &simd_;
  Cell kind_;
  int64_t gates_, steps_, rows_, size_;
  bool packs_;
  /// The hidden units are taken in blocks of this width.
  int64_t width_, blocks_;
  Operand terms_;
  Source weights_;
  Matrix bias_, first_, cells_;
};

} // namespace

bool recur(const Task &task) { return Layer(task).run(); }

} // namespace sot::graph::library
