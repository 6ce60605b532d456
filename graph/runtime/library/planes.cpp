// Windows that slide over one channel at a time: depthwise convolution and pooling.

#include "graph/runtime/library/blocking.h"
#include "graph/runtime/library/conv.h"

namespace sot::graph::library {
namespace {

/// About as much as the innermost cache holds, and room for whole vectors past an end.
constexpr int64_t kBandFloats = 4096, kSlack = 128;

/// How far a window reaches beyond its position, in strides.
int64_t reach(const WindowAxis &axis) { return (axis.taps - 1) * axis.dilation / axis.stride; }

bool slideOverPlanes(const Task &task, const Operand *filters) {
  const Images images = imagesOf(task);
  const WindowAxis &y = images.y, &x = images.x;
  const int64_t pitch = x.positions + reach(x), phases = y.stride * x.stride;
  const int64_t wanted = greatest(kBandFloats / (pitch * phases), 4 * reach(y));
  const int64_t bands = ceilDiv(y.positions, greatest(wanted, 1));
  const int64_t bandRows = ceilDiv(y.positions, bands), stagedRows = bandRows + reach(y);

  int64_t offsets[kMaxUnitK];
  for (int64_t tap = 0; tap < images.taps(); ++tap) {
    const int64_t down = tap / x.taps * y.dilation, across = tap % x.taps * x.dilation;
    const int64_t phase = down % y.stride * x.stride + across % x.stride;
    offsets[tap] = (phase * stagedRows + down / y.stride) * pitch + across / x.stride;
  }
  const int64_t channels = task.out.size(1), copies = filters ? filters->size(-2) : 1;
  auto slideOver = [&](int64_t begin, int64_t end, int worker) {
    float *const scratch = task.scratch(worker);
    Band band{0,      pitch, stagedRows, offsets, scratch + roundUp(bandRows * pitch, 16) + kSlack,
              scratch};
    float widened[kMaxUnitK];
    int64_t unfinished = 0;
    bool succeeded = true;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / bands / channels, channel = item / bands % channels;
      const Range rows = Range{0, y.positions}.piece(item % bands, bands);
      Images plane = images;
      plane.data += image * images.imageStride + channel / copies * images.channelStride;
      band.rows = rows.size();
      const float *weights =
          filters
              ? weightsOf(task.simd, filters->source(channel / copies).from(channel % copies, 0),
                          images.taps(), widened)
              : nullptr;
      task.simd.slide(plane, rows.begin, band, weights);
      const Range pixels{rows.begin * x.positions, rows.end * x.positions};
      float *out = task.out.data() + image * task.out.stride(0) + channel * task.out.stride(1);
      task.simd.transfer({band.results, 1, pitch}, {out + pixels.begin, 1, x.positions},
                         x.positions, rows.size(), false);
      // Small planes are finished several at a time.
      ++unfinished;
      if (bands > 1 || unfinished * pixels.size() >= kBandFloats || channel + 1 == channels ||
          item + 1 == end) {
        const Range planes{channel + 1 - unfinished, channel + 1};
        succeeded &= !filters || task.isFinite(image, planes, pixels);
        succeeded &= task.epilogue.apply(image, planes, pixels);
        unfinished = 0;
      }
    }
    return succeeded;
  };
  const int64_t items = task.out.size(0) * channels * bands;
  return task.team.share(items, ceilDiv(items, task.team.threads), slideOver);
}

} // namespace

bool convolveDepthwise(const Task &task) {
  const Operand filters = task.operand(1);
  return slideOverPlanes(task, &filters);
}

bool poolMaximum(const Task &task) { return slideOverPlanes(task, nullptr); }

} // namespace sot::graph::library
