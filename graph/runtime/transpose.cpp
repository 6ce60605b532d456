#include "graph/runtime/transpose.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

namespace sot::graph {
namespace {

/// Every architecture has shuffles of this width, and memory is the limit, not they.
constexpr int kVectorBytes = 16;
constexpr int64_t kCacheLine = 64, kColumnsAhead = 16;

/// Transposes a square with a vector in each row. Interleaving its two halves rotates the bits of
/// each element's position by one.
template <typename T, size_t... Lane>
[[gnu::always_inline]] inline void transposeSquare(T *to, int64_t pitch, const T *from,
                                                   int64_t stride, std::index_sequence<Lane...>) {
  constexpr size_t kSide = sizeof...(Lane), kHalf = kSide / 2;
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  Vector rows[kSide], next[kSide];
  (std::memcpy(&rows[Lane], from + static_cast<int64_t>(Lane) * stride, kVectorBytes), ...);
#pragma GCC unroll 4
  for (size_t round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (size_t row = 0; row < kHalf; ++row) {
      const Vector a = rows[row], b = rows[row + kHalf];
      next[2 * row] = __builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kSide)...);
      next[2 * row + 1] = __builtin_shufflevector(a, b, (kHalf + Lane / 2 + Lane % 2 * kSide)...);
    }
    ((rows[Lane] = next[Lane]), ...);
  }
  (std::memcpy(to + static_cast<int64_t>(Lane) * pitch, &rows[Lane], kVectorBytes), ...);
}

template <typename T>
void transpose(void *tile, int64_t pitch, const void *source, int64_t stride, int64_t rows,
               int64_t columns) {
  constexpr int64_t kSide = kVectorBytes / sizeof(T), kPerLine = kCacheLine / sizeof(T);
  auto *to = static_cast<T *>(tile);
  const auto *from = static_cast<const T *>(source);
  auto copySingly = [&](int64_t firstRow, int64_t column) {
    for (int64_t row = firstRow; row < rows; ++row)
      std::memcpy(to + row * pitch + column, from + column * stride + row, sizeof(T));
  };
  const int64_t wholeRows = rows / kSide * kSide;
  int64_t column = 0;
  for (; column + kSide <= columns; column += kSide) {
    for (int64_t next = column; next < column + kSide; ++next) {
      // Each column lies in another page, where the hardware prefetcher does not follow.
      for (int64_t row = 0; row < rows; row += kPerLine)
        __builtin_prefetch(from + (next + kColumnsAhead) * stride + row, 0, 2);
      copySingly(wholeRows, next);
    }
    for (int64_t row = 0; row < wholeRows; row += kSide)
      transposeSquare(to + row * pitch + column, pitch, from + column * stride + row, stride,
                      std::make_index_sequence<kSide>());
  }
  for (; column < columns; ++column) copySingly(0, column);
}

} // namespace

void transposeTile(void *tile, int64_t pitch, const void *source, int64_t stride, int64_t rows,
                   int64_t columns, int64_t itemBytes) {
  switch (itemBytes) {
  case 1: return transpose<uint8_t>(tile, pitch, source, stride, rows, columns);
  case 2: return transpose<uint16_t>(tile, pitch, source, stride, rows, columns);
  case 4: return transpose<uint32_t>(tile, pitch, source, stride, rows, columns);
  default: return transpose<uint64_t>(tile, pitch, source, stride, rows, columns);
  }
}

void transposeMatrix(void *matrix, const void *source, int64_t stride, int64_t rows,
                     int64_t columns, int64_t itemBytes) {
  // Rows of the matrix itself may all fall into one set of the cache.
  constexpr int64_t kRows = 32, kRowBytes = 512;
  alignas(kCacheLine) std::byte tile[kRows * kRowBytes];
  const int64_t pitch = kRowBytes / itemBytes;
  for (int64_t row = 0; row < rows; row += kRows) {
    for (int64_t column = 0; column < columns; column += pitch) {
      const int64_t height = std::min(kRows, rows - row), width = std::min(pitch, columns - column);
      const auto *from =
          static_cast<const std::byte *>(source) + (column * stride + row) * itemBytes;
      transposeTile(tile, pitch, from, stride, height, width, itemBytes);
      auto *to = static_cast<std::byte *>(matrix) + (row * columns + column) * itemBytes;
      for (int64_t line = 0; line < height; ++line)
        std::memcpy(to + line * columns * itemBytes, tile + line * kRowBytes, width * itemBytes);
    }
  }
}

} // namespace sot::graph
