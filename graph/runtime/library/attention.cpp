// Queries run along vectors, so the softmax needs no step across lanes, and its weights are already
// the panel for the matmul with the values. Keys are taken block by block.

#include "graph/runtime/library/blocking.h"

#include <algorithm>
#include <cmath>

namespace sot::graph::library {
namespace {

constexpr int64_t kBlockQueries = 256, kBlockKeys = 128;
static_assert(kBlockQueries + kBlockKeys <= kAttentionFloatsPerFeature);

/// A block of one head's queries.
class QueryBlock {
public:
  QueryBlock(const Task &task, int64_t head, Range queries, float *scratch)
      : task_(task), simd_(task.simd), head_(head), queries_(queries),
        sizeK_(task.operand(0).size(-1)), features_(task.out.size(-1)),
        isMasked_(task.attributes[0] != 0), isCausal_(task.attributes[1] != 0), scores_(scratch),
        peaks_(scores_ + kBlockKeys * kBlockQueries), totals_(peaks_ + kBlockQueries),
        panels_(totals_ + kBlockQueries), sums_(panels_ + sizeK_ * kBlockQueries),
        values_{sums_ + features_ * kBlockQueries, 1, features_},
        widenedKeys_{values_.data + features_ * kBlockKeys, sizeK_, 1} {}

  bool run() {
    start();
    const Range all{0, task_.operand(1).size(-2)};
    const int64_t blocks = ceilDiv(all.size(), kBlockKeys);
    // A kernel that multiplies by a hidden key or value makes NaN of infinity. One block of queries
    // looks for that.
    const bool checksHidden = isCausal_ && queries_.begin == 0;
    for (int64_t block = 0; block < blocks; ++block) {
      const Range keys = all.piece(block, blocks);
      if (isCausal_ && keys.begin >= queries_.end && !checksHidden) break;
      const Matrix scalars = keysAt(keys);
      // Rows that lie far apart may share their cache sets.
      simd_.floats.copy(task_.operand(2).source(head_).from(keys.begin, 0).transposed(), values_,
                        features_, keys.size());
      if (checksHidden && !(simd_.isFinite(scalars, keys.size(), sizeK_) &&
                            simd_.isFinite(values_, features_, keys.size())))
        return false;
      forEachPanel(simd_, queries_, [&](Range panel) { attend(panel, keys, scalars); });
    }
    forEachPanel(simd_, queries_, [&](Range panel) { finish(panel); });
    return task_.isFinite(head_, queries_, {0, features_});
  }

private:
  Matrix keysAt(Range keys) const {
    const Source source = task_.operand(1).source(head_).from(keys.begin, 0);
    if (!source.isHalf()) return source.words(1);
    simd_.floats.copy(source, widenedKeys_, keys.size(), sizeK_);
    return widenedKeys_;
  }

  RunningSoftmax stateOf(Range panel) const {
    const int64_t first = panel.begin - queries_.begin;
    return {roundUp(panel.size(), simd_.lanes), features_, peaks_ + first, totals_ + first,
            sums_ + first * features_};
  }
  float *panelAt(Range panel) const { return panels_ + (panel.begin - queries_.begin) * sizeK_; }

  void start() const {
    const int64_t width = roundUp(queries_.size(), simd_.lanes);
    std::fill_n(peaks_, width, -HUGE_VALF);
    std::fill_n(totals_, width, 0);
    std::fill_n(sums_, width * features_, 0);
    const Source queries = task_.operand(0).source(head_);
    forEachPanel(simd_, queries_, [&](Range panel) {
      simd_.floats.pack(queries.from(panel.begin, 0), panelAt(panel), panel.size(), sizeK_);
    });
    float scales[kMaxLanes];
    std::fill_n(scales, simd_.lanes, *task_.operand(3).data());
    simd_.scale(panels_, scales, simd_.lanes, width / simd_.lanes * sizeK_);
  }

  void attend(Range panel, Range keys, Matrix scalars) const {
    if (isCausal_) keys.end = least(keys.end, panel.end);
    if (keys.size() <= 0) return;
    const RunningSoftmax state = stateOf(panel);
    const int64_t width = state.width, vectors = width / simd_.lanes;
    if (isMasked_)
      simd_.floats.pack(task_.operand(4).source(head_).from(panel.begin, keys.begin), scores_,
                        panel.size(), keys.size());
    simd_.floats.multiply(
        {panelAt(panel), width, vectors, scalars, keys.size(), sizeK_, scores_, width, isMasked_});
    simd_.weigh(scores_, keys.size(), isCausal_ ? panel.begin - keys.begin : keys.size(), state);
    simd_.floats.multiply(
        {scores_, width, vectors, values_, features_, keys.size(), state.sums, width, true});
  }

  void finish(Range panel) const {
    const RunningSoftmax state = stateOf(panel);
    for (float *total = state.totals; total < state.totals + state.width; ++total)
      *total = *total == 0 ? 0 : 1 / *total;
    simd_.scale(state.sums, state.totals, state.width, features_);
    simd_.transfer({state.sums, 1, state.width}, task_.out.matrix(head_).from(panel.begin, 0),
                   panel.size(), features_, false);
  }

  const Task &task_;
  const Simd &simd_;
  int64_t head_;
  Range queries_;
  int64_t sizeK_, features_;
  bool isMasked_, isCausal_;
  float *scores_, *peaks_, *totals_, *panels_, *sums_;
  Matrix values_, widenedKeys_;
};

} // namespace

bool attend(const Task &task) {
  constexpr int64_t kBlocksPerThread = 3;
  const Range all{0, task.out.size(-2)};
  const int64_t heads = task.out.matrixCount(), lanes = task.simd.lanes;
  const int64_t wanted = task.team.threads > 1 ? kBlocksPerThread * task.team.threads : 1;
  const int64_t blocks =
      greatest(ceilDiv(all.size(), kBlockQueries),
               least(ceilDiv(wanted, heads), ceilDiv(all.size(), task.simd.panelVectors * lanes)));
  return task.team.share(heads * blocks, 1, [&](int64_t item, int64_t, int worker) {
    // Later queries of a causal head cost more, so they go first.
    const Range queries = all.piece(blocks - 1 - item % blocks, blocks, lanes);
    return QueryBlock(task, item / blocks, queries, task.scratch(worker)).run();
  });
}

} // namespace sot::graph::library
