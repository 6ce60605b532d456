#pragma once

#include "graph/runtime/library/kernels.h"

namespace sot::graph::library {

/// The images and the window of a task.
Images imagesOf(const Task &task);

/// The first `count` weights of a filter as floats: where they lie, or else in `spare`.
const float *weightsOf(const Simd &simd, const Source &filter, int64_t count, float *spare);

/// For filters that see one channel each.
bool convolveDepthwise(const Task &task);

/// Whether Winograd's F(2 by 2, 3 by 3), with 4 multiplications for 9, applies and pays.
bool suitsWinograd(const Task &task);
/// Fails if a result is not finite, since the transforms may have turned an infinity into NaN.
bool convolveWinograd(const Task &task);

} // namespace sot::graph::library
