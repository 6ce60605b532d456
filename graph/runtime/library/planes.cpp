// Windows that slide over one channel at a time: depthwise convolution, its gradients, and pooling.

#include "graph/runtime/library/blocking.h"
#include "graph/runtime/library/conv.h"

#include <algorithm>
#include <numeric>

namespace sot::graph::library {
namespace {

/// About as much as the innermost cache holds, and room for whole vectors past an end.
constexpr int64_t kBandFloats = 4096, kSlack = 128;

/// How far a window reaches beyond its position, in strides.
int64_t reach(const WindowAxis &axis) { return (axis.taps - 1) * axis.dilation / axis.stride; }

/// How the planes of some images are cut into bands, and how those are laid out.
class Bands {
public:
  explicit Bands(const Images &images)
      : images_(images), pitch_(images.x.positions + reach(images.x)) {
    const WindowAxis &y = images.y, &x = images.x;
    const int64_t wanted = greatest(kBandFloats / (pitch_ * y.stride * x.stride), 4 * reach(y));
    count_ = ceilDiv(y.positions, greatest(wanted, 1));
    rows_ = ceilDiv(y.positions, count_);
    for (int64_t tap = 0; tap < images.taps(); ++tap) {
      const int64_t down = tap / x.taps * y.dilation, across = tap % x.taps * x.dilation;
      const int64_t phase = down % y.stride * x.stride + across % x.stride;
      offsets_[tap] = (phase * (rows_ + reach(y)) + down / y.stride) * pitch_ + across / x.stride;
    }
  }

  int64_t count() const { return count_; }
  Range rowsOf(int64_t band) const { return Range{0, images_.y.positions}.piece(band, count_); }
  Band in(float *scratch, Range rows) const {
    return {rows.size(),
            pitch_,
            rows_ + reach(images_.y),
            offsets_,
            scratch + roundUp(rows_ * pitch_, kMaxLanes) + kSlack,
            scratch};
  }
  Images plane(int64_t image, int64_t channel) const {
    Images result = images_;
    result.data += image * images_.imageStride + channel * images_.channelStride;
    return result;
  }

private:
  Images images_;
  int64_t pitch_, count_ = 0, rows_ = 0;
  int64_t offsets_[kMaxUnitK];
};

using Slide = FunctionRef<void(const Images &plane, int64_t channel, int64_t row, const Band &)>;

/// Each channel of the images gives `copies` of the result. `slide` fills a band's results.
bool slideOverPlanes(const Task &task, const Images &images, int64_t copies, Slide slide,
                     FunctionRef<bool(int64_t image, Range channels, Range pixels)> finish) {
  const Bands bands(images);
  const int64_t channels = task.out.size(1), width = images.x.positions;
  auto slideOver = [&](int64_t begin, int64_t end, int worker) {
    int64_t unfinished = 0;
    bool succeeded = true;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / bands.count() / channels;
      const int64_t channel = item / bands.count() % channels;
      const Range rows = bands.rowsOf(item % bands.count());
      const Band band = bands.in(task.scratch(worker), rows);
      slide(bands.plane(image, channel / copies), channel, rows.begin, band);
      const Range pixels{rows.begin * width, rows.end * width};
      float *out = task.out.data() + image * task.out.stride(0) + channel * task.out.stride(1);
      task.simd.transfer({band.results, 1, band.pitch}, {out + pixels.begin, 1, width}, width,
                         rows.size(), false);
      // Small planes are finished several at a time.
      ++unfinished;
      if (bands.count() > 1 || unfinished * pixels.size() >= kBandFloats ||
          channel + 1 == channels || item + 1 == end) {
        succeeded &= finish(image, {channel + 1 - unfinished, channel + 1}, pixels);
        unfinished = 0;
      }
    }
    return succeeded;
  };
  const int64_t items = task.out.size(0) * channels * bands.count();
  return task.team.share(items, ceilDiv(items, task.team.threads), slideOver);
}

/// Stages a band of a plane whose pixels are spread out by the strides of `spread`.
void stageSpread(const Simd &simd, const Images &plane, const Images &spread, int64_t firstRow,
                 const Band &band) {
  std::fill_n(band.staged, band.stagedRows * band.pitch, 0.0F);
  const int64_t down = spread.y.stride, across = spread.x.stride;
  const int64_t top = plane.y.padding - firstRow, left = plane.x.padding;
  const Range rows =
      WindowAxis{.size = band.stagedRows, .stride = down}.inside(top, {0, plane.y.size});
  const Range columns =
      WindowAxis{.size = band.pitch, .stride = across}.inside(left, {0, plane.x.size});
  const Matrix from{const_cast<float *>(plane.data), 1, plane.rowStride};
  const Matrix to{band.staged + top * band.pitch + left, across, down * band.pitch};
  simd.transfer(from.from(columns.begin, rows.begin), to.from(columns.begin, rows.begin),
                columns.size(), rows.size(), false);
}

} // namespace

bool convolveDepthwise(const Convolution &conv) {
  const Simd &simd = conv.task.simd;
  Images images = conv.images;
  const bool spreads = conv.isTransposed && images.y.stride * images.x.stride > 1;
  if (spreads) images.y.stride = images.x.stride = 1;
  auto slide = [&](const Images &plane, int64_t channel, int64_t row, const Band &band) {
    const Source group = conv.filters.source(channel / conv.outputs);
    const int64_t copy = channel % conv.outputs, taps = plane.taps();
    float spare[kMaxUnitK];
    const float *weights = weightsOf(
        simd, conv.isTransposed ? group.from(0, copy * taps) : group.from(copy, 0), taps, spare);
    if (conv.isTransposed) {
      std::reverse_copy(weights, weights + taps, spare);
      weights = spare;
    }
    if (spreads)
      stageSpread(simd, plane, conv.images, row, band);
    else
      simd.stage(plane, row, band, 0);
    simd.sumTaps(plane, band, weights);
  };
  return slideOverPlanes(conv.task, images, conv.outputs, slide,
                         [&](int64_t image, Range channels, Range pixels) {
                           return conv.finish(image, channels, pixels);
                         });
}

bool poolMaximum(const Task &task) {
  const auto reduce = flagOf(task) ? task.simd.findPeaks : task.simd.takePeaks;
  auto slide = [&](const Images &plane, int64_t, int64_t row, const Band &band) {
    task.simd.stage(plane, row, band, -__builtin_inff());
    reduce(band, plane.taps());
  };
  return slideOverPlanes(task, imagesOf(task), 1, slide,
                         [&](int64_t image, Range channels, Range pixels) {
                           return task.epilogue.apply(image, channels, pixels);
                         });
}

bool correlateDepthwise(const Task &task) {
  const Simd &simd = task.simd;
  const Images images = imagesOf(task);
  const Bands bands(images);
  const Operand seeds = task.operand(1);
  const int64_t copies = task.out.size(1), taps = images.taps();
  auto correlateFilters = [&](int64_t begin, int64_t end, int worker) {
    float *const sums = task.scratch(worker), *const scratch = sums + taps * kMaxLanes;
    // The seeds are zero between their rows and past their end, where any finite pixel will do.
    const Band first = bands.in(scratch, bands.rowsOf(0));
    const int64_t staged = images.y.stride * images.x.stride * first.stagedRows * first.pitch;
    std::fill(scratch, first.staged + staged + first.pitch + kSlack, 0.0F);
    bool succeeded = true;
    for (int64_t filter = begin; filter < end; ++filter) {
      std::fill_n(sums, taps * simd.lanes, 0.0F);
      for (int64_t image = 0; image < seeds.size(0); ++image)
        for (int64_t number = 0; number < bands.count(); ++number) {
          const Range rows = bands.rowsOf(number);
          const Band band = bands.in(scratch, rows);
          simd.stage(bands.plane(image, filter / copies), rows.begin, band, 0);
          float *const from = seeds.data() + image * seeds.stride(0) + filter * seeds.stride(1) +
                              rows.begin * seeds.stride(2);
          simd.transfer({from, 1, seeds.stride(2)}, {band.results, 1, band.pitch},
                        images.x.positions, rows.size(), false);
          if (bands.count() > 1)
            std::fill_n(band.results + band.rows * band.pitch, kMaxLanes, 0.0F);
          simd.correlateTaps(band, taps, sums);
        }
      const int64_t group = filter / copies, copy = filter % copies;
      for (int64_t tap = 0; tap < taps; ++tap)
        *task.out.matrix(group).at(copy, tap) =
            std::accumulate(sums + tap * simd.lanes, sums + (tap + 1) * simd.lanes, 0.0F);
      succeeded &= task.epilogue.apply(group, {copy, copy + 1}, {0, taps});
    }
    return succeeded;
  };
  const int64_t filters = task.out.size(0) * copies;
  return task.team.share(filters, ceilDiv(filters, task.team.threads), correlateFilters);
}

} // namespace sot::graph::library
