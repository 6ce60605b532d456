// A 4 by 4 tile of the image and a 3 by 3 filter are each transformed into 16 planes. Their
// products plane by plane, summed over the channels, transform back into 2 by 2 results.

#include "graph/runtime/library/blocking.h"
#include "graph/runtime/library/conv.h"

namespace sot::graph::library {

namespace {

/// A block's tiles, the channels that one pass sums, and the filters that are transformed at once.
constexpr int64_t kBlockTiles = 64, kPassChannels = 128, kBlockFilters = 12;
/// In the time of one vector multiplication: for one plane, transforming a vector of sums, and a
/// filter.
constexpr double kSumCost = 8, kFilterCost = 1.2;
/// What the scratch memory has left for the transformed tiles of all channels.
constexpr int64_t kTileFloats = kScratchFloats * 7 / 8;

/// Zero if the channels are too many.
int64_t tileVectorsFor(const Convolution &conv) {
  return least(kBlockTiles, kTileFloats / (kPlanes * greatest(conv.inputs, 1))) /
         conv.task.simd.lanes;
}

/// Whether the first filter ignores one of its taps, as those of a masked convolution all do. The
/// transforms would let rounding errors through from the pixels under that tap.
bool isMasked(const Convolution &conv) {
  const Source filter = conv.filters.source(0);
  unsigned unused = (1U << 9) - 1;
  for (int64_t first = 0; first < conv.filters.size(-1) && unused != 0; first += 9) {
    float spare[9];
    const float *weights = weightsOf(conv.task.simd, filter.from(0, first), 9, spare);
    for (int tap = 0; tap < 9; ++tap)
      if (weights[tap] != 0) unused &= ~(1U << tap);
  }
  return unused != 0;
}

/// One block of tiles, for one group of channels.
class TileBlock {
public:
  TileBlock(const Convolution &conv, int64_t group, Range tiles, float *scratch)
      : task_(conv.task), simd_(task_.simd), isTransposed_(conv.isTransposed), images_(conv.images),
        grid_(tilesOf(images_)), filters_(conv.filters.source(group)), inputs_(conv.inputs),
        firstOutput_(group * conv.outputs), tiles_(tiles),
        width_(roundUp(tiles.size(), simd_.lanes)), sumStride_(kBlockFilters * width_ + kSkew),
        results_(scratch), sums_(results_ + 4 * kBlockFilters * width_),
        scalars_(sums_ + kPlanes * sumStride_), panels_(scalars_ + kPlanes * kScalarStride) {
    grid_.data += group * inputs_ * grid_.channelStride;
  }

  void pack() const {
    for (int64_t pass = 0; pass < passes(); ++pass) packTiles(inputsOf(pass));
  }

  bool run(Range outputs) const {
    bool succeeded = true;
    for (int64_t first = outputs.begin; first < outputs.end; first += kBlockFilters) {
      const Range some{first, least(first + kBlockFilters, outputs.end)};
      for (int64_t pass = 0; pass < passes(); ++pass) multiply(inputsOf(pass), some);
      succeeded &= storeResults(some) && finish(some);
    }
    return succeeded;
  }

private:
  static constexpr int64_t kScalarPitch = kPassChannels + kSkew;
  static constexpr int64_t kScalarStride = kBlockFilters * kScalarPitch + kSkew;

  int64_t passes() const { return greatest(ceilDiv(inputs_, kPassChannels), 1); }
  Range inputsOf(int64_t pass) const { return Range{0, inputs_}.piece(pass, passes(), 16); }

  int64_t panelStride() const { return inputs_ * width_ + kSkew; }
  float *panelAt(Range panel, Range inputs) const {
    return panels_ + inputs.begin * width_ + (panel.begin - tiles_.begin) * inputs.size();
  }

  void packTiles(Range inputs) const {
    Images part = grid_;
    part.data += inputs.begin * grid_.channelStride;
    forEachPanel(simd_, tiles_, [&](Range panel) {
      simd_.packTiles(part, panel, inputs.size(),
                      {panelAt(panel, inputs), roundUp(panel.size(), simd_.lanes), panelStride()});
    });
  }

  Source filterAt(int64_t output, int64_t input) const {
    return isTransposed_ ? filters_.from(input, 9 * output) : filters_.from(output, 9 * input);
  }

  /// Mirroring a filter swaps the first and the last of its planes, along both axes.
  int64_t filterPlane(int64_t plane) const {
    constexpr int64_t kMirrored[] = {3, 1, 2, 0};
    return isTransposed_ ? 4 * kMirrored[plane / 4] + kMirrored[plane % 4] : plane;
  }

  void multiply(Range inputs, Range outputs) const {
    const Source following =
        inputs.end < inputs_ ? filterAt(outputs.begin, inputs.end) : filterAt(outputs.end, 0);
    float spare[9 * kPassChannels];
    // Transposed filters lie far apart, so all those near a vector of them are read together.
    const int64_t step = isTransposed_ ? simd_.lanes : inputs.size();
    for (int64_t done = 0; done < inputs.size(); done += step)
      for (int64_t j = 0; j < outputs.size(); ++j) {
        const int64_t count = least(step, inputs.size() - done);
        const Source filter = filterAt(outputs.begin + j, inputs.begin + done);
        simd_.transformFilters(weightsOf(simd_, filter, 9 * count, spare),
                               isTransposed_ ? filter.rowStride : 9,
                               scalars_ + j * kScalarPitch + done, kScalarStride, count);
      }
    forEachPanel(simd_, tiles_, [&](Range panel) {
      const int64_t vectors = ceilDiv(panel.size(), simd_.lanes);
      Multiplication work{panelAt(panel, inputs),
                          vectors * simd_.lanes,
                          vectors,
                          {scalars_, kScalarPitch, 1},
                          outputs.size(),
                          inputs.size(),
                          sums_ + (panel.begin - tiles_.begin),
                          width_,
                          inputs.begin > 0};
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        // Each plane fetches a part of the following filters: some rows, or one as nine.
        work.ahead = isTransposed_
                         ? following
                         : Source{following.at(plane, 0), inputs.size(), 1, following.element};
        work.aheadRows = panel.begin != tiles_.begin ? Range{}
                         : isTransposed_             ? Range{0, inputs.size()}.piece(plane, kPlanes)
                                                     : Range{0, plane < kBlockFilters ? 9 : 0};
        work.scalars.data = scalars_ + filterPlane(plane) * kScalarStride;
        simd_.floats.multiply(work);
        work.panel += panelStride();
        work.sums += sumStride_;
      }
    });
  }

  /// Visits the pixels of each row of results, and where that row lies in `results_`.
  template <typename Visit> void forEachRow(Visit visit) const {
    const int64_t height = images_.y.positions, width = images_.x.positions;
    forEachRun(grid_, tiles_, [&](int64_t image, int64_t y, int64_t x, Range run) {
      for (int64_t row = 2 * y; row < least(2 * y + 2, height); ++row)
        visit(image, Range{row * width + 2 * x, row * width + least(2 * (x + run.size()), width)},
              results_ + row % 2 * 2 * kBlockFilters * width_ + 2 * run.begin);
    });
  }

  bool storeResults(Range outputs) const {
    const bool isFinite = simd_.transformSums(sums_, sumStride_, outputs.size() * width_, results_,
                                              results_ + 2 * kBlockFilters * width_);
    const Matrix out = task_.out.matrix(0).transposed().from(0, firstOutput_ + outputs.begin);
    forEachRow([&](int64_t image, Range pixels, float *results) {
      Matrix to = out.from(pixels.begin, 0);
      to.data += image * task_.out.stride(0);
      simd_.transfer({results, 1, 2 * width_}, to, pixels.size(), outputs.size(), false);
    });
    return isFinite;
  }

  bool finish(Range outputs) const {
    bool succeeded = true;
    int64_t current = 0;
    Range pending{0, 0};
    auto flush = [&] {
      if (pending.size() == 0) return;
      succeeded &= task_.epilogue.apply(
          current, {firstOutput_ + outputs.begin, firstOutput_ + outputs.end}, pending);
    };
    forEachRow([&](int64_t image, Range pixels, float *) {
      if (image == current && pixels.begin == pending.end) {
        pending.end = pixels.end;
        return;
      }
      flush();
      current = image;
      pending = pixels;
    });
    flush();
    return succeeded;
  }

  const Task &task_;
  const Simd &simd_;
  bool isTransposed_;
  Images images_, grid_;
  Source filters_;
  int64_t inputs_, firstOutput_;
  Range tiles_;
  int64_t width_, sumStride_;
  float *results_, *sums_, *scalars_, *panels_;
};

} // namespace

bool isWinogradWindow(const Images &images) {
  auto suits = [](const WindowAxis &axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return suits(images.y) && suits(images.x);
}

Images tilesOf(Images images) {
  for (WindowAxis *axis : {&images.y, &images.x}) {
    axis->positions = ceilDiv(axis->positions, 2);
    axis->taps = 4;
    axis->stride = 2;
  }
  return images;
}

bool suitsWinograd(const Convolution &conv) {
  const Task &task = conv.task;
  const Images &images = conv.images;
  const auto blockVectors = static_cast<double>(tileVectorsFor(conv));
  if (!isWinogradWindow(images) || blockVectors == 0) return false;
  auto vectorsOf = [&](const Images &windows) {
    return static_cast<double>(ceilDiv(task.out.size(0) * windows.positions(), task.simd.lanes));
  };
  const auto inputs = static_cast<double>(conv.inputs), outputs = static_cast<double>(conv.outputs);
  const double tiles = vectorsOf(tilesOf(images));
  const double blocks = 1 + tiles / blockVectors;
  const double transformed = tiles * (inputs * outputs + inputs * kTileCost + outputs * kSumCost) +
                             blocks * inputs * outputs * kFilterCost;

  return kPlanes * transformed < 9 * vectorsOf(images) * inputs * (outputs + kPackCost) &&
         !isMasked(conv);
}

bool convolveWinograd(const Convolution &conv) {
  const Task &task = conv.task;
  const Cutting cutting{kTileCost, kFilterCost, tileVectorsFor(conv), kBlockFilters,
                        4 * kBlockFilters};
  return sharePieces(task, conv.filters.size(0),
                     task.out.size(0) * tilesOf(conv.images).positions(), conv.outputs, cutting,
                     [&](const Piece &piece) {
                       const TileBlock block(conv, piece.matrix, piece.rows, piece.scratch);
                       if (!piece.repeatsRows) block.pack();
                       return block.run(piece.columns);
                     });
}

} // namespace sot::graph::library
