// The gradient of a convolution's filters: a matmul of the seeds and the windows, whose K runs
// through all positions. Vectors run along the seeds' channels, so only the seeds are transposed.
//
// Under Winograd's method each 2 by 2 block of seeds is spread to 16 planes. Their products with
// the transformed tiles, summed over the positions, transform back into 3 by 3 filters.

#include "graph/runtime/library/blocking.h"
#include "graph/runtime/library/conv.h"

namespace sot::graph::library {
namespace {

/// The channels of the seeds in one block, and the sums that it holds for each.
constexpr int64_t kBlockSeeds = 128, kSumsPerSeed = 1024;
/// The rows of the images' windows that are laid out at once.
constexpr int64_t kWindowRows = 96, kTiledChannels = 24;
/// In the time of one vector multiplication: spreading a vector of seeds, for one plane; and
/// transforming a vector of filters.
constexpr double kSeedCost = 6, kGatherCost = 40;

class Correlation {
public:
  Correlation(const Task &task, bool isTiled)
      : task_(task), simd_(task.simd), isTiled_(isTiled), planes_(isTiled ? kPlanes : 1),
        passLength_(isTiled ? 64 : 128), images_(imagesOf(task)), taps_(images_.taps()),
        inputs_(task.out.size(2) / taps_), rowsPerInput_(isTiled ? 1 : taps_),
        seeds_(imagesOf(task.operand(1), stillAxis(images_.y.positions),
                        stillAxis(images_.x.positions))) {
    if (isTiled) {
      images_ = tilesOf(images_);
      seeds_ = tilesOf(seeds_);
      seeds_.y.taps = seeds_.x.taps = 2;
    } else {
      joinRows(images_);
      joinRows(seeds_);
    }
    positions_ = task.operand(0).size(0) * images_.positions();
    passes_ = greatest(ceilDiv(positions_, passLength_), 1);
  }

  bool run() const {
    const int64_t groups = task_.out.size(0), outputs = task_.out.size(1);
    // With one pass no sums are kept, and so any number of channels will do.
    const int64_t most =
        passes_ == 1 ? inputs_ : greatest(kSumsPerSeed / (planes_ * rowsPerInput_), 1);
    const int64_t blocks = groups * ceilDiv(outputs, kBlockSeeds);
    const int64_t unit =
        ceilDiv(inputs_, greatest(ceilDiv(inputs_, most), ceilDiv(task_.team.threads, blocks)));
    return sharePieces(task_, groups, outputs, inputs_,
                       {kSeedCost, kPackCost, kBlockSeeds / simd_.lanes, unit, unit},
                       [&](const Piece &piece) { return correlate(piece); });
  }

private:
  /// Holds the planes of the sums, and of the panels.
  static constexpr int64_t kPartFloats = kBlockSeeds * kSumsPerSeed + kPlanes * kSkew;

  int64_t planeStride() const { return kPartFloats / planes_; }

  bool correlate(const Piece &piece) const {
    float *const sums = piece.scratch, *const panels = sums + kPartFloats;
    float *const windows = panels + kPartFloats;
    const Range outputs = piece.rows, inputs = piece.columns;
    const int64_t width = roundUp(outputs.size(), simd_.lanes);
    const int64_t atOnce = isTiled_ ? kTiledChannels : greatest(kWindowRows / taps_, 1);
    bool succeeded = true;
    for (int64_t pass = 0; pass < passes_; ++pass) {
      const Range positions = Range{0, positions_}.piece(pass, passes_, kMaxLanes);
      packSeeds(piece, positions, panels, windows);
      for (int64_t first = inputs.begin; first < inputs.end; first += atOnce) {
        const Range some{first, least(first + atOnce, inputs.end)};
        float *const own =
            sums + (passes_ == 1 ? 0 : (first - inputs.begin) * rowsPerInput_ * width);
        const Matrix scalars = packImages(piece.matrix, some, positions, windows);
        for (int64_t plane = 0; plane < planes_; ++plane)
          forEachPanel(simd_, {0, outputs.size()}, [&](Range panel) {
            const int64_t vectors = ceilDiv(panel.size(), simd_.lanes);
            simd_.floats.multiply(
                {panels + plane * planeStride() + panel.begin * positions.size(),
                 vectors * simd_.lanes, vectors,
                 Matrix{scalars.data + plane * scalars.columnStride, scalars.rowStride, 1},
                 some.size() * rowsPerInput_, positions.size(),
                 own + plane * planeStride() + panel.begin, width, pass > 0});
          });
        if (pass + 1 == passes_) succeeded &= store(piece, some, own, windows);
      }
    }
    return succeeded;
  }

  void packSeeds(const Piece &piece, Range positions, float *panels, float *spare) const {
    const int64_t pitch = passLength_ + kSkew, taps = seeds_.taps();
    forEachPanel(simd_, piece.rows, [&](Range panel) {
      Images part = seeds_;
      part.data += (piece.matrix * task_.out.size(1) + panel.begin) * seeds_.channelStride;
      simd_.packWindows(part, positions, panel.size(), {spare, pitch, panel.size() * pitch});
      float *const to = panels + (panel.begin - piece.rows.begin) * positions.size();
      // The seeds themselves are the planes in the corners.
      for (int64_t tap = 0; tap < taps; ++tap)
        simd_.floats.pack(Source::of({spare + tap * panel.size() * pitch, pitch, 1}),
                          to + (tap / 2 * 12 + tap % 2 * 3) * planeStride(), panel.size(),
                          positions.size());
      if (isTiled_)
        simd_.spreadSeeds(to, planeStride(), roundUp(panel.size(), simd_.lanes) * positions.size());
    });
  }

  /// Gives rows by planes, each of which runs along the positions.
  Matrix packImages(int64_t group, Range inputs, Range positions, float *to) const {
    Images part = images_;
    part.data += (group * inputs_ + inputs.begin) * images_.channelStride;
    const int64_t length = roundUp(positions.size(), simd_.lanes);
    if (!isTiled_) {
      const int64_t pitch = length + kSkew;
      simd_.packWindows(part, positions, inputs.size(), {to, taps_ * pitch, pitch});
      return {to, pitch, 0};
    }
    const Matrix tiles{to, length, inputs.size() * length + kSkew};
    simd_.packTiles(part, positions, inputs.size(), tiles);
    return tiles;
  }

  bool store(const Piece &piece, Range inputs, float *sums, float *spare) const {
    const Range outputs = piece.rows, columns{inputs.begin * taps_, inputs.end * taps_};
    const int64_t width = roundUp(outputs.size(), simd_.lanes);
    if (isTiled_) simd_.gatherFilters(sums, planeStride(), inputs.size(), width, spare);
    simd_.transfer({isTiled_ ? spare : sums, 1, width},
                   task_.out.matrix(piece.matrix).from(outputs.begin, columns.begin),
                   outputs.size(), columns.size(), false);
    return (!isTiled_ || task_.isFinite(piece.matrix, outputs, columns)) &&
           task_.epilogue.apply(piece.matrix, outputs, columns);
  }

  const Task &task_;
  const Simd &simd_;
  bool isTiled_;
  int64_t planes_, passLength_;
  Images images_;
  int64_t taps_, inputs_, rowsPerInput_;
  Images seeds_;
  int64_t positions_ = 0, passes_ = 0;
};

bool tilesPay(const Task &task) {
  const Images images = imagesOf(task);
  if (!isWinogradWindow(images)) return false;
  const auto count = static_cast<double>(task.operand(0).size(0));
  const auto inputs = static_cast<double>(task.out.size(2)) / 9;
  const auto outputs = static_cast<double>(roundUp(task.out.size(1), task.simd.lanes));
  const double tiled = kPlanes * count * static_cast<double>(tilesOf(images).positions()) *
                           (inputs * (outputs + kTileCost) + outputs * kSeedCost) +
                       inputs * outputs * kGatherCost;
  return tiled <
         9 * count * static_cast<double>(images.positions()) * inputs * (outputs + kPackCost);
}

} // namespace

bool correlate(const Task &task) {
  if (task.out.size(2) == imagesOf(task).taps() && task.out.size(1) < kManyFilters)
    return correlateDepthwise(task);
  // The transforms would turn an infinity into NaN.
  return (tilesPay(task) && Correlation(task, true).run()) || Correlation(task, false).run();
}

} // namespace sot::graph::library
