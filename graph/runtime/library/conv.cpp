#include "graph/runtime/library/conv.h"

#include "graph/runtime/library/blocking.h"

#include <cstring>

namespace sot::graph::library {
namespace {

bool isIdentity(const WindowAxis &axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.positions == axis.size;
}

/// The windows are the rows of a matmul. They are laid out one panel at a time, never in full.
bool convolveByPanels(const Task &task) {
  const Operand filters = task.operand(1);
  Images images = imagesOf(task);
  const bool isPointwise =
      isIdentity(images.y) && isIdentity(images.x) && images.rowStride == images.x.size;
  if (isPointwise) {
    images.x.size = images.x.positions = images.positions();
    images.y.size = images.y.positions = 1;
  }
  const int64_t taps = images.taps(), sizeK = filters.size(-1), groupChannels = filters.size(-2);
  // The windows of a pass are laid out as floats before they are paired.
  const Products &products =
      2 * taps <= kMaxUnitK ? task.simd.productsFor(filters.element()) : task.simd.floats;

  auto convolvePiece = [&](const Piece &piece) {
    const int64_t group = piece.matrix;
    auto pack = [&](Range panel, Range rangeK, float *to, float *spare) {
      const int64_t width = roundUp(panel.size(), task.simd.lanes);
      Images part = images;
      part.data += (group * sizeK + rangeK.begin) / taps * images.channelStride;
      const int64_t image = panel.begin / images.positions();
      const int64_t pixel = panel.begin - image * images.positions();
      Matrix windows{spare, 1, width};
      if (isPointwise && pixel + panel.size() <= images.positions()) {
        windows = {const_cast<float *>(part.data) + image * images.imageStride + pixel, 1,
                   images.channelStride};
      } else {
        task.simd.packWindows(part, panel, rangeK.size() / taps,
                              {products.terms == 1 ? to : spare, taps * width, width});
        if (products.terms == 1) return;
      }
      products.pack(Source::of(windows), to, panel.size(), rangeK.size());
    };
    const int64_t first = group * groupChannels;
    bool succeeded = true;
    auto finish = [&](int64_t image, Range pixels, Range done) {
      const Range channels{first + done.begin, first + done.end};
      succeeded &=
          task.isFinite(image, channels, pixels) && task.epilogue.apply(image, channels, pixels);
    };
    multiplyBlocked(task.simd,
                    {products, sizeK, taps, groupChannels, filters.source(group), pack, isPointwise,
                     task.out.matrix(0).from(first, 0).transposed(), images.positions(),
                     task.out.stride(0), finish},
                    piece);
    return succeeded;
  };
  return sharePieces(task, filters.size(0), task.out.size(0) * images.positions(), groupChannels,
                     cuttingFor(task, groupChannels, ceilDiv(sizeK, products.terms), taps,
                                kPackCost * static_cast<double>(products.terms)),
                     convolvePiece);
}

} // namespace

Images imagesOf(const Task &task) {
  const Operand input = task.operand(0);
  WindowAxis axes[2];
  std::memcpy(axes, task.attributes, sizeof(axes));
  Images images{input.data(), input.stride(0), input.stride(1), input.stride(2),
                axes[0],      axes[1],         input.data(),    input.data() + 1};
  for (int64_t axis = 0; axis < input.rank(); ++axis)
    (input.stride(axis) < 0 ? images.begin : images.end) +=
        (input.size(axis) - 1) * input.stride(axis);
  return images;
}

const float *weightsOf(const Simd &simd, const Source &filter, int64_t count, float *spare) {
  if (!filter.isHalf()) return filter.words(1).data;
  simd.floats.copy(filter.transposed(), {spare, 1, 0}, count, 1);
  return spare;
}

bool convolve(const Task &task) {
  const Operand filters = task.operand(1);
  // With many filters for each channel, the windows are worth packing.
  if (filters.size(-1) == imagesOf(task).taps() && filters.size(-2) < 4)
    return convolveDepthwise(task);
  return suitsWinograd(task) ? convolveWinograd(task) : convolveByPanels(task);
}

} // namespace sot::graph::library
