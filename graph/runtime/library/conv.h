#pragma once

#include "graph/runtime/library/kernels.h"

namespace sot::graph::library {

/// One of a task's operands as images, under a window.
Images imagesOf(const Operand &operand, const WindowAxis &y, const WindowAxis &x);
/// The first operand under the task's own window.
Images imagesOf(const Task &task);
/// The attribute that follows the window.
inline bool flagOf(const Task &task) {
  return task.attributes[2 * sizeof(WindowAxis) / sizeof(int64_t)] != 0;
}

/// Whether each window is one pixel, and the rows have no gaps. They are then made into one.
bool joinRows(Images &images);

/// A convolution, or a transposed one. That is an ordinary one over images with zeros between their
/// pixels, whose filters are mirrored, and swap their channels in and out.
struct Convolution {
  Convolution(const Task &task, bool isTransposed);

  /// Checks a block of the result if that is asked for, and applies the epilogue.
  bool finish(int64_t image, Range channels, Range pixels) const;

  const Task &task;
  bool isTransposed;
  /// If it is transposed, the padding is that of the ordinary one, and the strides are those by
  /// which the pixels are spread out.
  Images images;
  Operand filters;
  /// The channels of one group.
  int64_t inputs, outputs;
};

/// The first `count` weights of a filter as floats: where they lie, or else in `spare`.
const float *weightsOf(const Simd &simd, const Source &filter, int64_t count, float *spare);

/// For filters that see one channel each.
bool convolveDepthwise(const Convolution &conv);
bool correlateDepthwise(const Task &task);
/// With this many filters for each channel, the windows are worth packing.
inline constexpr int64_t kManyFilters = 4;

/// A transposed convolution of any kind.
bool scatterWindows(const Convolution &conv);

/// Winograd's F(2 by 2, 3 by 3) takes 4 multiplications for 9, on each of 16 planes.
inline constexpr int64_t kPlanes = 16;
/// Keeps the planes out of each other's cache sets.
inline constexpr int64_t kSkew = 16;
/// In the time of one vector multiplication: transforming a vector of tiles, for one plane.
inline constexpr double kTileCost = 14;

bool isWinogradWindow(const Images &images);
/// The same images under its 4 by 4 tiles.
Images tilesOf(Images images);
/// Whether it applies and pays.
bool suitsWinograd(const Convolution &conv);
/// Fails if a result is not finite, since the transforms may have turned an infinity into NaN.
bool convolveWinograd(const Convolution &conv);

} // namespace sot::graph::library
