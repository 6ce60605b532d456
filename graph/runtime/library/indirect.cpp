// Masks, and stores through positions. Each goes through its operands in order, on one thread.

#include "graph/runtime/library/kernels.h"

#include <algorithm>
#include <bit>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace sot::graph::library {
namespace {

constexpr int64_t kMaskBlock = 64;

/// One bit for each of up to a block of bools. Any byte but zero is true.
uint64_t maskBits(const uint8_t *bools, int64_t count) {
  uint64_t bits = 0;
#ifdef __SSE2__
  if (count == kMaskBlock) {
#pragma GCC unroll 4
    for (int64_t first = 0; first < kMaskBlock; first += sizeof(__m128i)) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i *>(bools + first));
      bits |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())))
              << first;
    }
    return ~bits;
  }
#endif
  for (int64_t i = 0; i < count; ++i) bits |= static_cast<uint64_t>(bools[i] != 0) << i;
  return bits;
}

/// The baseline instruction set has no such instruction, and the compiler would call a function.
int64_t onesIn(uint64_t bits) {
  constexpr uint64_t kAll = ~uint64_t{0};
  bits -= bits >> 1 & kAll / 3;
  bits = (bits & kAll / 5) + (bits >> 2 & kAll / 5);
  return static_cast<int64_t>(((bits + (bits >> 4)) & kAll / 17) * (kAll / 255) >> 56);
}

template <typename Element> struct RowsOf {
  explicit RowsOf(const Operand &operand)
      : data(reinterpret_cast<Element *>(operand.data())), rowStride(operand.stride(0)),
        columnStride(operand.stride(1)) {}
  Element &at(int64_t row, int64_t column) const {
    return data[row * rowStride + column * columnStride];
  }

  Element *data;
  int64_t rowStride, columnStride;
};

template <typename Element> void copyTable(const Operand &from, const Operand &to) {
  const RowsOf<Element> table(from), out(to);
  const int64_t rows = to.size(0), width = to.size(1);
  auto isDense = [&](const RowsOf<Element> &matrix) {
    return matrix.rowStride == width && (width == 1 || matrix.columnStride == 1);
  };
  if (isDense(out) && isDense(table))
    std::memcpy(out.data, table.data, rows * width * sizeof(Element));
  else if (isDense(out) && table.rowStride == 0 && (width == 1 || table.columnStride == 0))
    std::fill_n(out.data, rows * width, Element{*table.data});
  else
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < width; ++column)
        out.at(row, column) = table.at(row, column);
}

template <typename Element, bool kAdds, bool kIsVector> bool putRows(const Task &task) {
  const RowsOf<Element> out(task.out), rows(task.operand(2));
  const RowsOf<int64_t> positions(task.operand(1));
  const int64_t size = task.out.size(0), width = kIsVector ? 1 : task.out.size(1);
  for (int64_t number = 0, count = task.operand(1).size(0); number < count; ++number) {
    int64_t position = positions.at(number, 0);
    if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size)) [[unlikely]] {
      if (position >= 0 || position < -size) return false;
      position += size;
    }
    for (int64_t column = 0; column < width; ++column)
      if constexpr (kAdds)
        out.at(position, column) += rows.at(number, column);
      else
        out.at(position, column) = rows.at(number, column);
  }
  return true;
}

template <typename Element, bool kAdds> bool putAs(const Task &task) {
  copyTable<Element>(task.operand(0), task.out);
  return task.out.size(1) == 1 ? putRows<Element, kAdds, true>(task)
                               : putRows<Element, kAdds, false>(task);
}

} // namespace

int64_t countTrue(const uint8_t *bools, int64_t length) {
  int64_t count = 0;
  for (int64_t first = 0; first < length; first += kMaskBlock)
    count += onesIn(maskBits(bools + first, least(kMaskBlock, length - first)));
  return count;
}

bool findNonzero(const Task &task) {
  const auto *const bools = reinterpret_cast<const uint8_t *>(task.operand(0).data());
  auto *next = reinterpret_cast<int64_t *>(task.out.data());
  const int64_t *const end = next + task.out.size(1);
  for (int64_t first = 0, length = task.operand(0).size(0); first < length; first += kMaskBlock) {
    uint64_t bits = maskBits(bools + first, least(kMaskBlock, length - first));
    if (onesIn(bits) > end - next) return false;
    for (; bits != 0; bits &= bits - 1) *next++ = first + std::countr_zero(bits);
  }
  return next == end;
}

bool put(const Task &task) {
  const bool isFloat = task.attributes[0] != 0, adds = task.attributes[2] != 0;
  switch (task.attributes[1]) {
  case 1: return putAs<uint8_t, false>(task);
  case 2: return putAs<uint16_t, false>(task);
  case 4:
    if (!adds) return putAs<uint32_t, false>(task);
    return isFloat ? putAs<float, true>(task) : putAs<uint32_t, true>(task);
  default:
    if (!adds) return putAs<uint64_t, false>(task);
    return isFloat ? putAs<double, true>(task) : putAs<uint64_t, true>(task);
  }
}

} // namespace sot::graph::library
