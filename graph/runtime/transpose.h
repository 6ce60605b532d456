#pragma once

#include <cstdint>

namespace sot::graph {

/// The name under which kernels call `transposeTile`.
inline constexpr const char *kTransposeSymbol = "sot_transpose_tile";

/// Sets `tile[row * pitch + column]` to `source[column * stride + row]`, for elements of
/// `itemBytes` bytes.
void transposeTile(void *tile, int64_t pitch, const void *source, int64_t stride, int64_t rows,
                   int64_t columns, int64_t itemBytes);

/// As that, for a dense matrix of any size.
void transposeMatrix(void *matrix, const void *source, int64_t stride, int64_t rows,
                     int64_t columns, int64_t itemBytes);

} // namespace sot::graph
