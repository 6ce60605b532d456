// Each pixel times the filters gives a window of the result. Those are the rows of a matmul, which
// are added into the images while the cache holds them, so a stride wastes no multiplication.

#include "graph/runtime/library/blocking.h"
#include "graph/runtime/library/conv.h"

#include <algorithm>
#include <utility>

namespace sot::graph::library {

bool scatterWindows(const Convolution &conv) {
  const Task &task = conv.task;
  const Simd &simd = task.simd;
  const Images &window = imagesOf(task);
  Images pixels = imagesOf(task.operand(0), stillAxis(window.y.size), stillAxis(window.x.size));
  joinRows(pixels);
  Images results{task.out.data(),    task.out.stride(0), task.out.stride(1),
                 window.x.positions, window.y,           window.x};
  for (WindowAxis *axis : {&results.y, &results.x}) std::swap(axis->size, axis->positions);

  // An item owns whole planes. Its images do not depend on the threads, and nor does the order in
  // which a pixel gets its terms.
  const int64_t taps = window.taps(), imageCount = task.out.size(0), planeSize = task.out.size(2);
  const int64_t batches = ceilDiv(imageCount, greatest(kScatteredRows / pixels.positions(), 1));
  const int64_t groups = conv.filters.size(0);
  const int64_t atOnce = greatest(kScatteredColumns / taps, 1);
  const int64_t spare = groups * batches % task.team.threads == 0 ? 1 : task.team.threads;
  const int64_t parts = least(groups * batches < 8 * spare ? spare : 1, conv.outputs);

  auto scatterItem = [&](int64_t item, int64_t, int worker) {
    const int64_t group = item / parts / batches;
    const Range batch = Range{0, imageCount}.piece(item / parts % batches, batches);
    const Range outputs = Range{0, conv.outputs}.piece(item % parts, parts);
    const Range channels{group * conv.outputs + outputs.begin, group * conv.outputs + outputs.end};
    for (int64_t image = batch.begin; image < batch.end; ++image)
      for (int64_t channel = channels.begin; channel < channels.end; ++channel)
        std::fill_n(task.out.matrix(image).at(channel, 0), planeSize, 0.0F);

    float *const windows = task.scratch(worker) + kScratchFloats;
    const Range all{batch.begin * pixels.positions(), batch.end * pixels.positions()};
    const int64_t blocks = ceilDiv(all.size(), kScatteredRows);
    for (int64_t block = 0; block < blocks; ++block) {
      const Range rows = all.piece(block, blocks, simd.lanes);
      auto pack = [&](Range panel, Range rangeK, float *to, float *) {
        Images part = pixels;
        part.data += (group * conv.inputs + rangeK.begin) * pixels.channelStride;
        simd.packWindows(part, {rows.begin + panel.begin, rows.begin + panel.end}, rangeK.size(),
                         {to, roundUp(panel.size(), simd.lanes), 0});
      };
      auto ignore = [](int64_t, Range, Range) {};
      const int64_t pitch = roundUp(rows.size(), kMaxLanes) + kSkew;
      for (int64_t first = outputs.begin; first < outputs.end; first += atOnce) {
        const int64_t count = least(atOnce, outputs.end - first);
        multiplyBlocked(
            simd,
            {simd.floats, conv.inputs, 1, (outputs.end - first) * taps,
             conv.filters.source(group).transposed().from(first * taps, 0), pack, false,
             Matrix{windows, 1, pitch}, rows.size(), 0, ignore},
            {0, {0, rows.size()}, {0, count * taps}, task.scratch(worker), first > outputs.begin});
        Images part = results;
        part.data += (group * conv.outputs + first) * results.channelStride;
        simd.addWindows(part, rows, count, {windows, taps * pitch, pitch});
      }
    }
    bool succeeded = true;
    for (int64_t image = batch.begin; image < batch.end; ++image)
      succeeded &= conv.finish(image, channels, {0, planeSize});
    return succeeded;
  };
  return task.team.share(groups * batches * parts, 1, scatterItem);
}

} // namespace sot::graph::library
