#pragma once

#include "graph/runtime/library/simd/vectors.h"

namespace sot::graph::library {
namespace {

/// Reads some lanes from elements that lie `Step` apart, or any distance apart if that is zero.
template <int Step> class StridedLanes {
public:
  SOT_INLINE StridedLanes(Range lanes, const Images &images)
      : lanes(lanes), low_({2 * lanes.begin, 2 * lanes.end - 1}),
        high_({2 * lanes.begin - kLanes, 2 * lanes.end - 1 - kLanes}), step_(images.x.stride),
        begin_(images.begin), starts_(greatest(images.end - images.begin - Step * kLanes + 1, 0)) {}

  SOT_INLINE Vector load(const float *from) const {
    if (Step == 0) return lanes.gather(from, step_);

    if (!kMasksAreFree && static_cast<uint64_t>(from - begin_) < starts_) [[likely]] {
      const Vector first = library::load(from);
      return lanes.select(Step == 1 ? first : evenLanes(first, library::load(from + kLanes)),
                          Vector{});
    }
    return Step == 1 ? lanes.load(from) : evenLanes(low_.load(from), high_.load(from + kLanes));
  }

  Mask lanes;

private:
  Mask low_, high_;
  int64_t step_;
  const float *begin_;
  uint64_t starts_;
};

/// Fills one vector of every window. A later row of the image adds its lanes to the earlier ones.
template <int Step>
void packWindowVector(const Images &images, Range positions, int64_t channels, Matrix to) {
  const WindowAxis y = images.y, x = images.x;
  const int64_t channelStride = images.channelStride;
  forEachRun(images, positions, [&](int64_t image, int64_t row, int64_t column, Range run) {
    for (int64_t across = 0; across < x.taps; ++across) {
      const int64_t first = x.source(column - run.begin, across);
      const Range inside = x.inside(first, run);
      const StridedLanes<Step> lanes(inside, images);
      for (int64_t down = 0; down < y.taps; ++down) {
        const int64_t line = y.source(row, down);
        float *target = to.at(0, down * x.taps + across);
        if (line < 0 || line >= y.size || inside.size() == 0) {
          for (int64_t left = run.begin == 0 ? channels : 0; left > 0;
               --left, target += to.rowStride)
            store(target, Vector{});
          continue;
        }
        const float *source =
            images.data + image * images.imageStride + line * images.rowStride + first;
        const int64_t targetStride = to.rowStride;
        if (run.begin == 0)
          for (int64_t c = 0; c < channels; ++c, source += channelStride, target += targetStride)
            store(target, lanes.load(source));
        else
          for (int64_t c = 0; c < channels; ++c, source += channelStride, target += targetStride)
            store(target, load(target) + lanes.load(source));
      }
    }
  });
}

inline void packWindows(const Images &images, Range positions, int64_t channels, Matrix to) {
  const auto packVector = images.x.stride == 1   ? packWindowVector<1>
                          : images.x.stride == 2 ? packWindowVector<2>
                                                 : packWindowVector<0>;
  for (int64_t first = positions.begin; first < positions.end; first += kLanes, to.data += kLanes)
    packVector(images, {first, least(first + kLanes, positions.end)}, channels, to);
}

/// One of the vectors that the lanes fill when they lie `Step` apart, with zeros between.
template <int Step, int Part, int... Lane>
SOT_INLINE Vector spreadLanes(Vector lanes, std::integer_sequence<int, Lane...> /*numbers*/) {
  return __builtin_shufflevector(lanes, Vector{},
                                 (Lane % Step == 0 ? (Part * kLanes + Lane) / Step : kLanes)...);
}

/// Adds some lanes of one tap's vector to each channel. `first` is where lane 0 would go in a
/// plane.
template <int Step>
SOT_INLINE void addLanes(const Images &images, float *target, int64_t first, Range lanes,
                         int64_t channels, const float *source, int64_t sourceStride) {
  const int64_t targetStride = images.channelStride;
  target += first;
  if constexpr (Step == 0) {
    for (int64_t c = 0; c < channels; ++c, source += sourceStride, target += targetStride)
      for (int64_t lane = lanes.begin; lane < lanes.end; ++lane)
        target[lane * images.x.stride] += source[lane];
  } else {
    const Mask chosen(lanes);
    const int64_t planeSize = images.y.size * images.x.size;
    auto addPart = [&]<int Part>() __attribute__((always_inline)) {
      const Range touched{greatest(Step * lanes.begin - Part * kLanes, 0),
                          least(Step * (lanes.end - 1) + 1 - Part * kLanes, kLanes)};
      if (touched.size() <= 0) return;
      const Mask mask(touched);
      const bool isWhole =
          !kMasksAreFree && first + Part * kLanes >= 0 && first + (Part + 1) * kLanes <= planeSize;
      const float *from = source;
      float *to = target + Part * kLanes;
      for (int64_t c = 0; c < channels; ++c, from += sourceStride, to += targetStride) {
        const Vector terms = spreadLanes<Step, Part>(chosen.select(load(from), Vector{}),
                                                     std::make_integer_sequence<int, kLanes>());
        if (isWhole)
          store(to, load(to) + terms);
        else
          mask.store(to, mask.load(to) + terms);
      }
    };
    addPart.template operator()<0>();
    if constexpr (Step == 2) addPart.template operator()<1>();
  }
}

template <int Step>
void addWindowVector(const Images &images, Range positions, int64_t channels, Matrix from) {
  const WindowAxis y = images.y, x = images.x;
  forEachRun(images, positions, [&](int64_t image, int64_t row, int64_t column, Range run) {
    float *const planes = const_cast<float *>(images.data) + image * images.imageStride;
    for (int64_t across = 0; across < x.taps; ++across) {
      const int64_t first = x.source(column - run.begin, across);
      const Range inside = x.inside(first, run);
      for (int64_t down = 0; down < y.taps && inside.size() > 0; ++down)
        if (const int64_t line = y.source(row, down); line >= 0 && line < y.size)
          addLanes<Step>(images, planes, line * images.rowStride + first, inside, channels,
                         from.at(0, down * x.taps + across), from.rowStride);
    }
  });
}

inline void addWindows(const Images &images, Range positions, int64_t channels, Matrix from) {
  const auto addVector = images.x.stride == 1   ? addWindowVector<1>
                         : images.x.stride == 2 ? addWindowVector<2>
                                                : addWindowVector<0>;
  for (int64_t first = positions.begin; first < positions.end; first += kLanes, from.data += kLanes)
    addVector(images, {first, least(first + kLanes, positions.end)}, channels, from);
}

/// Deals the padded image out to one plane for each pair of remainders by the strides.
template <int Step>
void stageBand(const Images &plane, int64_t firstRow, const Band &band, Vector padding) {
  const WindowAxis y = plane.y, x = plane.x;
  const int64_t pitch = band.pitch, rows = band.stagedRows;
  float *staged = band.staged;
  for (int64_t down = 0; down < y.stride; ++down) {
    const int64_t top = y.source(firstRow, 0) + down;
    const Range lines = y.inside(top, {0, rows});
    for (int64_t across = 0; across < x.stride; ++across, staged += rows * pitch)
      // The last vector of a row spills into the next, so it goes first.
      for (int64_t column = roundUp(pitch, kLanes) - kLanes; column >= 0; column -= kLanes) {
        const int64_t first = x.source(column, 0) + across;
        const StridedLanes<Step> lanes(x.inside(first, {0, kLanes}), plane);
        const float *source = plane.data + top * plane.rowStride + first;
        const int64_t sourceStride = y.stride * plane.rowStride;
        float *target = staged + column;
        int64_t row = 0;
        for (; row < lines.begin; ++row) store(target + row * pitch, padding);
        for (; row < lines.end; ++row)
          store(target + row * pitch,
                lanes.lanes.select(lanes.load(source + row * sourceStride), padding));
        for (; row < rows; ++row) store(target + row * pitch, padding);
      }
  }
}

/// The vectors of a band that are worked on at once. They may reach past its end.
constexpr int kBandVectors = 4;

template <typename Combine>
SOT_INLINE void reduceTaps(const Band &band, int64_t taps, Vector start, Combine combine) {
  const int64_t count = band.rows * band.pitch;
  for (int64_t first = 0; first < count; first += kBandVectors * kLanes) {
    Vector results[kBandVectors];
    SOT_UNROLL for (Vector &result : results) result = start;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float *source = band.staged + band.offsets[tap] + first;
      SOT_UNROLL for (int v = 0; v < kBandVectors; ++v) {
        results[v] = combine(results[v], load(source + v * kLanes), tap);
      }
    }
    SOT_UNROLL for (int v = 0; v < kBandVectors; ++v) {
      store(band.results + first + v * kLanes, results[v]);
    }
  }
}

/// With a column of seven weights, this many sums fill AVX2's registers.
constexpr int kStripRows = 7;

/// Sums one vector of each of several rows, so that a load serves every tap of a column.
template <int Height>
void sumStrip(const Band &band, int64_t first, int64_t width, const float *weights) {
  Vector sums[kStripRows];
  SOT_UNROLL for (Vector &sum : sums) sum = Vector{};
  const int64_t pitch = band.pitch;
  for (int64_t across = 0; across < width; ++across) {
    Vector column[Height];
    SOT_UNROLL for (int i = 0; i < Height; ++i) column[i] = splat(weights[i * width + across]);
    const float *source = band.staged + band.offsets[across] + first;
    SOT_UNROLL for (int line = 0; line < kStripRows + Height - 1; ++line, source += pitch) {
      const Vector value = load(source);
      SOT_UNROLL for (int i = 0; i < Height; ++i) {
        if (line >= i && line - i < kStripRows) sums[line - i] += value * column[i];
      }
    }
  }
  SOT_UNROLL for (int i = 0; i < kStripRows; ++i) store(band.results + first + i * pitch, sums[i]);
}

/// False if the window or the band does not suit strips.
inline bool sumByStrips(const Images &plane, const Band &band, const float *weights) {
  const int64_t height = plane.y.taps, width = roundUp(plane.x.positions, kLanes);
  const auto sum = height == 3   ? sumStrip<3>
                   : height == 5 ? sumStrip<5>
                   : height == 7 ? sumStrip<7>
                                 : nullptr;
  if (!sum || plane.y.stride != 1 || plane.y.dilation != 1 || band.rows < kStripRows ||
      width > 2 * band.pitch)
    return false;
  for (int64_t row = 0; row < band.rows; row += kStripRows)
    // The last vector of a row spills into the next, so it goes first.
    for (int64_t column = width - kLanes; column >= 0; column -= kLanes)
      sum(band, least(row, band.rows - kStripRows) * band.pitch + column, plane.x.taps, weights);
  return true;
}

inline void stage(const Images &plane, int64_t firstRow, const Band &band, float padding) {
  const auto stageAll = plane.x.stride == 1   ? stageBand<1>
                        : plane.x.stride == 2 ? stageBand<2>
                                              : stageBand<0>;
  stageAll(plane, firstRow, band, splat(padding));
}

inline void sumTaps(const Images &plane, const Band &band, const float *weights) {
  if (sumByStrips(plane, band, weights)) return;
  reduceTaps(band, plane.taps(), Vector{}, [&](Vector sum, Vector value, int64_t tap) {
    return sum + value * splat(weights[tap]);
  });
}

SOT_INLINE Ints beats(Vector value, Vector peak) {
  // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
  return (value > peak) | (value != value);
}

inline void takePeaks(const Band &band, int64_t taps) {
  reduceTaps(band, taps, splat(-__builtin_inff()),
             [](Vector peak, Vector value, int64_t) { return beats(value, peak) ? value : peak; });
}

inline void findPeaks(const Band &band, int64_t taps) {
  for (int64_t first = 0; first < band.rows * band.pitch; first += kLanes) {
    Vector peak = splat(-__builtin_inff()), found = splat(-1), number{};
    for (int64_t tap = 0; tap < taps; ++tap, number += 1) {
      const Vector value = load(band.staged + band.offsets[tap] + first);
      const Ints wins = beats(value, peak);
      peak = wins ? value : peak;
      found = wins ? number : found;
    }
    store(band.results + first, found);
  }
}

inline void correlateTaps(const Band &band, int64_t taps, float *sums) {
  const int64_t count = band.rows * band.pitch;
  int64_t tap = 0;
  auto cover = [&]<int Taps>() {
    for (; tap + Taps <= taps; tap += Taps, sums += Taps * kLanes) {
      Vector parts[Taps];
      const float *sources[Taps];
      SOT_UNROLL for (int i = 0; i < Taps; ++i) {
        parts[i] = Vector{};
        sources[i] = band.staged + band.offsets[tap + i];
      }
      for (int64_t first = 0; first < count; first += kLanes) {
        const Vector seed = load(band.results + first);
        SOT_UNROLL for (int i = 0; i < Taps; ++i) parts[i] += seed * load(sources[i] + first);
      }
      SOT_UNROLL for (int i = 0; i < Taps; ++i) {
        store(sums + i * kLanes, load(sums + i * kLanes) + parts[i]);
      }
    }
  };
  cover.template operator()<9>();
  cover.template operator()<7>();
  cover.template operator()<3>();
  cover.template operator()<1>();
}

} // namespace
} // namespace sot::graph::library
