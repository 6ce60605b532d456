#include "graph/runtime/library/conv.h"

#include "graph/runtime/library/blocking.h"

#include <cstring>
#include <utility>

namespace sot::graph::library {
namespace {

bool isIdentity(const WindowAxis &axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.positions == axis.size;
}

/// The windows are the rows of a matmul. They are laid out one panel at a time, never in full.
/// If it is transposed, the window must be one pixel.
bool convolveByPanels(const Convolution &conv) {
  const Task &task = conv.task;
  const Operand filters = conv.filters;
  Images images = conv.images;
  const bool isPointwise = joinRows(images);
  const int64_t taps = images.taps(), sizeK = conv.inputs * taps, groupChannels = conv.outputs;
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
      succeeded &= conv.finish(image, {first + done.begin, first + done.end}, pixels);
    };
    const Source weights =
        conv.isTransposed ? filters.source(group).transposed() : filters.source(group);
    multiplyBlocked(task.simd,
                    {products, sizeK, taps, groupChannels, weights, pack, isPointwise,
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

bool convolveBest(const Convolution &conv) {
  if (conv.inputs == 1 && conv.outputs < kManyFilters) return convolveDepthwise(conv);
  if (suitsWinograd(conv)) {
    if (convolveWinograd(conv)) return true;
    if (flagOf(conv.task)) return false;
  }
  const bool isPointwise = isIdentity(conv.images.y) && isIdentity(conv.images.x);
  return conv.isTransposed && !isPointwise ? scatterWindows(conv) : convolveByPanels(conv);
}

} // namespace

Images imagesOf(const Operand &operand, const WindowAxis &y, const WindowAxis &x) {
  Images images{operand.data(), operand.stride(0), operand.stride(1), operand.stride(2), y, x,
                operand.data(), operand.data() + 1};
  for (int64_t axis = 0; axis < operand.rank(); ++axis)
    (operand.stride(axis) < 0 ? images.begin : images.end) +=
        (operand.size(axis) - 1) * operand.stride(axis);
  return images;
}

Images imagesOf(const Task &task) {
  WindowAxis axes[2];
  std::memcpy(axes, task.attributes, sizeof(axes));
  return imagesOf(task.operand(0), axes[0], axes[1]);
}

bool joinRows(Images &images) {
  if (!isIdentity(images.y) || !isIdentity(images.x) || images.rowStride != images.x.size)
    return false;
  images.x = stillAxis(images.positions());
  images.y = stillAxis(1);
  return true;
}

Convolution::Convolution(const Task &task, bool isTransposed)
    : task(task), isTransposed(isTransposed), images(imagesOf(task)), filters(task.operand(1)),
      inputs(filters.size(-1) / images.taps()), outputs(filters.size(-2)) {
  if (!isTransposed) return;
  std::swap(inputs, outputs);
  for (WindowAxis *axis : {&images.y, &images.x})
    axis->padding = (axis->taps - 1) * axis->dilation - axis->padding;
}

bool Convolution::finish(int64_t image, Range channels, Range pixels) const {
  return (!flagOf(task) || task.isFinite(image, channels, pixels)) &&
         task.epilogue.apply(image, channels, pixels);
}

const float *weightsOf(const Simd &simd, const Source &filter, int64_t count, float *spare) {
  if (!filter.isHalf()) return filter.words(1).data;
  simd.floats.copy(filter.transposed(), {spare, 1, 0}, count, 1);
  return spare;
}

bool convolve(const Task &task) { return convolveBest({task, false}); }

bool convolveTransposed(const Task &task) { return convolveBest({task, true}); }

} // namespace sot::graph::library
