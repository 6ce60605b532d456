#pragma once

#include "graph/runtime/library/simd/vectors.h"

namespace sot::graph::library {
namespace {

/// One line of a vector of tiles, whose two pairs of columns are two vectors each. Every run of
/// tiles brings its own lanes of those, so the columns are taken apart only once.
class TileLine {
public:
  /// Lane 0 of the run would begin in column `first` of the line at `offset`.
  SOT_INLINE void add(const Images &images, int64_t offset, int64_t first, Range run) {
    const WindowAxis pixels = stillAxis(images.x.size);
    for (int64_t half = 0; half < 2; ++half) {
      const Range lanes{greatest(2 * run.begin - half * kLanes, 0),
                        least(2 * run.end - half * kLanes, kLanes)};
      if (lanes.size() <= 0) continue;
      const int64_t column = first + half * kLanes;
      pieces_[half][counts_[half]++] = {Mask(pixels.inside(column, lanes)),
                                        Mask(pixels.inside(column + 2, lanes)), offset + column};
    }
  }

  SOT_INLINE void read(const Images &images, const float *channel, Vector *columns) const {
    Vector left[2] = {}, right[2] = {};
    SOT_UNROLL for (int half = 0; half < 2; ++half) {
      for (const Piece *piece = pieces_[half]; piece < pieces_[half] + counts_[half]; ++piece) {
        const float *from = channel + piece->offset;
        __builtin_prefetch(from + images.channelStride + kLanes);
        const bool isWhole =
            !kMasksAreFree && from >= images.begin && from + kLanes + 2 <= images.end;
        left[half] = piece->left.select(isWhole ? load(from) : piece->left.load(from), left[half]);
        right[half] = piece->right.select(isWhole ? load(from + 2) : piece->right.load(from + 2),
                                          right[half]);
      }
    }
    columns[0] = evenLanes(left[0], left[1]);
    columns[1] = oddLanes(left[0], left[1]);
    columns[2] = evenLanes(right[0], right[1]);
    columns[3] = oddLanes(right[0], right[1]);
  }

private:
  struct Piece {
    Mask left, right;
    int64_t offset;
  };
  Piece pieces_[2][kLanes / 2];
  int64_t counts_[2] = {};
};

/// The vectors of tiles that one pass over the channels fills, so that it reads long lines.
constexpr int64_t kTileVectors = 4;

inline void packTileVectors(const Images &images, Range tiles, int64_t channels, Matrix to) {
  TileLine lines[kTileVectors][4];
  const int64_t vectors = ceilDiv(tiles.size(), kLanes);
  for (int64_t v = 0; v < vectors; ++v)
    forEachRun(
        images, tiles.piece(v, vectors, kLanes),
        [&](int64_t image, int64_t row, int64_t column, Range run) {
          for (int64_t down = 0; down < 4; ++down)
            if (const int64_t line = images.y.source(row, down); line >= 0 && line < images.y.size)
              lines[v][down].add(images, image * images.imageStride + line * images.rowStride,
                                 images.x.source(column - run.begin, 0), run);
        });
  auto mix = [](Vector &a, Vector &b, Vector &c, Vector &d) {
    const Vector sum = b + c, difference = c - b;
    a -= c;
    d = b - d;
    b = sum;
    c = difference;
  };
  const float *channel = images.data;
  for (; channels > 0; --channels, channel += images.channelStride, to.data += to.rowStride)
    for (int64_t v = 0; v < vectors; ++v) {
      Vector tile[16];
      SOT_UNROLL for (int i = 0; i < 4; ++i) lines[v][i].read(images, channel, tile + 4 * i);
      SOT_UNROLL for (int i = 0; i < 4; ++i) mix(tile[i], tile[4 + i], tile[8 + i], tile[12 + i]);
      float *target = to.data + v * kLanes;
      SOT_UNROLL for (int i = 0; i < 16; i += 4) {
        mix(tile[i], tile[i + 1], tile[i + 2], tile[i + 3]);
        SOT_UNROLL for (int j = i; j < i + 4; ++j, target += to.columnStride)
            store(target, tile[j]);
      }
    }
}

inline void packTiles(const Images &images, Range tiles, int64_t channels, Matrix to) {
  constexpr int64_t kStep = kTileVectors * kLanes;
  for (int64_t first = tiles.begin; first < tiles.end; first += kStep, to.data += kStep)
    packTileVectors(images, {first, least(first + kStep, tiles.end)}, channels, to);
}

/// Leaves out the transform's factors of one half, which `transformSums` makes up for.
template <typename Row> SOT_INLINE void transformFilterVector(Row row, float *to, int64_t stride) {
  Vector a[4], b[4], c[4];
  loadColumns(row, a);
  loadColumns([&](int i) { return row(i) + 3; }, b);
  loadColumns([&](int i) { return row(i) + 5; }, c);
  auto spread = [&](Vector left, Vector middle, Vector right) __attribute__((always_inline)) {
    const Vector ends = left + right;
    store(to, left);
    store(to + stride, ends + middle);
    store(to + 2 * stride, ends - middle);
    store(to + 3 * stride, right);
    to += 4 * stride;
  };
  const Vector ends[] = {a[0] + c[1], a[1] + c[2], a[2] + c[3]};
  spread(a[0], a[1], a[2]);
  spread(ends[0] + b[0], ends[1] + b[1], ends[2] + b[2]);
  spread(ends[0] - b[0], ends[1] - b[1], ends[2] - b[2]);
  spread(c[1], c[2], c[3]);
}

inline void transformFilters(const float *filters, int64_t filterStride, float *to,
                             int64_t planeStride, int64_t count) {
  // With a constant stride the rows need no registers.
  if (filterStride == 9)
    for (; count >= kLanes; count -= kLanes, filters += 9 * kLanes, to += kLanes)
      transformFilterVector([&](int i) { return filters + 9 * i; }, to, planeStride);
  for (; count >= kLanes; count -= kLanes, filters += filterStride * kLanes, to += kLanes)
    transformFilterVector([&](int i) { return filters + filterStride * i; }, to, planeStride);
  if (count > 0)
    transformFilterVector([&](int i) { return filters + filterStride * least(i, count - 1); }, to,
                          planeStride);
}

inline bool transformSums(const float *sums, int64_t planeStride, int64_t count, float *upper,
                          float *lower) {
  auto mix = [](Vector a, Vector b, Vector c, Vector d, Vector &first, Vector &second) {
    first = (b + c) * 0.5F + a;
    second = (b - c) * 0.5F - d;
  };
  // Multiplying by zero gives NaN for all that is not finite.
  Vector probe{};
  auto interleave = [&](float *to, Vector even, Vector odd) {
    probe += (even + odd) * 0.0F;
    store(to, shuffle<[](int i) { return i / 2 + i % 2 * kLanes; }>(even, odd));
    store(to + kLanes, shuffle<[](int i) { return (kLanes + i) / 2 + i % 2 * kLanes; }>(even, odd));
  };
  for (int64_t first = 0; first < count; first += kLanes) {
    auto plane = [&](int number) { return load(sums + number * planeStride + first); };
    Vector top[4], bottom[4], even, odd;
    SOT_UNROLL for (int i = 0; i < 4; ++i) {
      mix(plane(i), plane(4 + i), plane(8 + i), plane(12 + i), top[i], bottom[i]);
    }
    mix(top[0], top[1], top[2], top[3], even, odd);
    interleave(upper + 2 * first, even, odd);
    mix(bottom[0], bottom[1], bottom[2], bottom[3], even, odd);
    interleave(lower + 2 * first, even, odd);
  }
  return sumOfLanes(probe) == 0;
}

/// Leaves the factors of one half and a sign to `gatherFilters`.
inline void spreadSeeds(float *planes, int64_t planeStride, int64_t count) {
  for (float *at = planes; at < planes + count; at += kLanes) {
    auto spread = [&](int row, Vector left, Vector right) __attribute__((always_inline)) {
      float *const to = at + 4 * row * planeStride;
      if (row == 1 || row == 2) {
        store(to, left);
        store(to + 3 * planeStride, right);
      }
      store(to + planeStride, left + right);
      store(to + 2 * planeStride, left - right);
    };
    const Vector a = load(at), b = load(at + 3 * planeStride);
    const Vector c = load(at + 12 * planeStride), d = load(at + 15 * planeStride);
    spread(0, a, b);
    spread(1, a + c, b + d);
    spread(2, a - c, b - d);
    spread(3, c, d);
  }
}

inline void gatherFilters(const float *sums, int64_t planeStride, int64_t count, int64_t width,
                          float *filters) {
  auto mix = [](Vector a, Vector b, Vector c, Vector d, Vector(&taps)[3]) {
    const Vector middle = (b + c) * 0.5F;
    taps[0] = a + middle;
    taps[1] = (b - c) * 0.5F;
    taps[2] = middle - d;
  };
  for (int64_t number = 0; number < count; ++number, sums += width, filters += 9 * width)
    for (int64_t first = 0; first < width; first += kLanes) {
      auto plane = [&](int index) { return load(sums + index * planeStride + first); };
      Vector columns[4][3], row[3];
      SOT_UNROLL for (int i = 0; i < 4; ++i) {
        mix(plane(i), plane(4 + i), plane(8 + i), plane(12 + i), columns[i]);
      }
      SOT_UNROLL for (int i = 0; i < 3; ++i) {
        mix(columns[0][i], columns[1][i], columns[2][i], columns[3][i], row);
        SOT_UNROLL for (int j = 0; j < 3; ++j) store(filters + (3 * i + j) * width + first, row[j]);
      }
    }
}

} // namespace
} // namespace sot::graph::library
