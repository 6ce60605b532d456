#pragma once

#include <cstddef>
#include <cstdint>

// The files in simd/ are compiled for instruction sets that the host may lack. What they share with
// other code is always inlined, so that the linker cannot pick their copy of it.
#define SOT_INLINE [[gnu::always_inline]] inline

namespace sot::graph::library {

SOT_INLINE constexpr int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
SOT_INLINE constexpr int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }
SOT_INLINE constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
SOT_INLINE constexpr int64_t greatest(int64_t a, int64_t b) { return a < b ? b : a; }

struct Range {
  int64_t begin, end;

  SOT_INLINE int64_t size() const { return end - begin; }
  /// One of `parts` nearly equal pieces, cut at multiples of `unit` from the beginning.
  SOT_INLINE Range piece(int64_t part, int64_t parts, int64_t unit = 1) const {
    const int64_t units = ceilDiv(size(), unit);
    return {least(end, begin + ceilDiv(units * part, parts) * unit),
            least(end, begin + ceilDiv(units * (part + 1), parts) * unit)};
  }
};

struct Matrix {
  float *data;
  int64_t rowStride, columnStride;

  SOT_INLINE float *at(int64_t row, int64_t column) const {
    return data + row * rowStride + column * columnStride;
  }
  SOT_INLINE Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), rowStride, columnStride};
  }
  SOT_INLINE Matrix transposed() const { return {data, columnStride, rowStride}; }
};

/// What an operand holds, as far as the kernels that multiply are concerned.
enum class Element : uint8_t { Float32, Float16, BFloat16, Float64, Int8, Other };
inline constexpr int64_t kHalfBytes = 2;

/// A matrix of any float dtype or of int8, which is only read.
struct Source {
  const std::byte *data;
  int64_t rowStride, columnStride;
  Element element;

  SOT_INLINE static Source of(Matrix floats) {
    return {reinterpret_cast<std::byte *>(floats.data), floats.rowStride, floats.columnStride,
            Element::Float32};
  }
  SOT_INLINE bool isHalf() const {
    return element == Element::Float16 || element == Element::BFloat16;
  }
  /// Whether it must be widened to be a float32.
  SOT_INLINE bool isNarrow() const { return isHalf() || element == Element::Int8; }
  SOT_INLINE int64_t wordsPerElement() const { return element == Element::Float64 ? 2 : 1; }
  SOT_INLINE int64_t itemSize() const {
    return element == Element::Int8 ? 1 : isHalf() ? kHalfBytes : 4 * wordsPerElement();
  }
  SOT_INLINE const std::byte *at(int64_t row, int64_t column) const {
    return data + (row * rowStride + column * columnStride) * itemSize();
  }
  SOT_INLINE Source from(int64_t row, int64_t column) const {
    return {at(row, column), rowStride, columnStride, element};
  }
  SOT_INLINE Source transposed() const { return {data, columnStride, rowStride, element}; }

  /// Whether so many columns can be read where they lie, as 32-bit words of `terms` elements.
  SOT_INLINE bool holdsWords(int64_t terms, int64_t columns) const {
    if (terms == 1) return !isNarrow();
    return isHalf() && columnStride == 1 && rowStride % 2 == 0 && columns % 2 == 0;
  }
  SOT_INLINE Matrix words(int64_t terms) const {
    return {reinterpret_cast<float *>(const_cast<std::byte *>(data)),
            terms == 1 ? rowStride * wordsPerElement() : rowStride / 2,
            columnStride * wordsPerElement()};
  }
};

/// How a window moves along one axis of an image.
struct WindowAxis {
  int64_t size, positions, taps, stride, dilation, padding;

  /// May lie in the padding.
  SOT_INLINE int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - padding;
  }
  /// Those `i` in `range` for which `first + i * stride` lies in the image.
  SOT_INLINE Range inside(int64_t first, Range range) const {
    if (first + range.begin * stride < 0) range.begin = least(range.end, ceilDiv(-first, stride));
    if (first + (range.end - 1) * stride >= size)
      range.end = greatest(range.begin, first < size ? ceilDiv(size - first, stride) : 0);
    return range;
  }
};

/// A window of one pixel, which visits each.
SOT_INLINE WindowAxis stillAxis(int64_t size) { return {size, size, 1, 1, 1, 0}; }

/// Images with dense rows, and a window that slides over them.
struct Images {
  const float *data;
  int64_t imageStride, channelStride, rowStride;
  WindowAxis y, x;
  /// The memory from the first element to the last, all of which may be read.
  const float *begin, *end;

  SOT_INLINE int64_t taps() const { return y.taps * x.taps; }
  SOT_INLINE int64_t positions() const { return y.positions * x.positions; }
};

/// Visits a range of window positions, numbered through all images, one piece of a row at a time.
/// The last argument of `visit` counts from the beginning of `range`.
template <typename Visit>
SOT_INLINE void forEachRun(const Images &images, Range range, Visit visit) {
  const int64_t line = range.begin / images.x.positions;
  int64_t x = range.begin - line * images.x.positions, image = line / images.y.positions;
  int64_t y = line - image * images.y.positions;
  for (int64_t done = 0; done < range.size(); x = 0) {
    const int64_t count = least(images.x.positions - x, range.size() - done);
    visit(image, y, x, Range{done, done + count});
    done += count;
    if (++y < images.y.positions) continue;
    y = 0;
    ++image;
  }
}

} // namespace sot::graph::library
