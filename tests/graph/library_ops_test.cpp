#include "graph/ir/literal.h"
#include "tests/graph/twin.h"
#include "tests/graph/wide_simd.h"

#include <cmath>
#include <random>

namespace sot::graph::test {
namespace {

struct WindowAxis {
  int64_t taps = 1, stride = 1, dilation = 1, before = 0;

  int64_t span() const { return (taps - 1) * dilation + 1; }
};

std::vector<NamedAttribute> windowOf(const WindowAxis &y, const WindowAxis &x, Shape positions) {
  return {{"taps", {y.taps, x.taps}},
          {"strides", {y.stride, x.stride}},
          {"dilations", {y.dilation, x.dilation}},
          {"padding", {y.before, x.before}},
          {"positions", std::move(positions)}};
}

struct Layer {
  int64_t images, inputs, outputs, height, width;
  WindowAxis y, x;
  int64_t groups = 1;
  DType filters = kF32;
};

Dim positionsOf(const Dim &size, const WindowAxis &axis) {
  return floorDiv(size + (2 * axis.before - axis.span()), axis.stride) + 1;
}

/// Visits each product of a convolution, by its places in the images, the filters and the result.
template <typename Visit> void forEachTerm(const Layer &layer, Visit visit) {
  const int64_t rows = positionsOf(layer.height, layer.y).constant();
  const int64_t columns = positionsOf(layer.width, layer.x).constant();
  const int64_t inputs = layer.inputs / layer.groups, taps = layer.y.taps * layer.x.taps;
  for (int64_t plane = 0; plane < layer.images * layer.outputs; ++plane)
    for (int64_t pixel = 0; pixel < rows * columns; ++pixel) {
      const int64_t output = plane % layer.outputs;
      const int64_t first =
          plane / layer.outputs * layer.inputs + output / (layer.outputs / layer.groups) * inputs;
      for (int64_t k = 0; k < inputs * taps; ++k) {
        const int64_t y = pixel / columns * layer.y.stride - layer.y.before +
                          k % taps / layer.x.taps * layer.y.dilation;
        const int64_t x =
            pixel % columns * layer.x.stride - layer.x.before + k % layer.x.taps * layer.x.dilation;
        if (y >= 0 && y < layer.height && x >= 0 && x < layer.width)
          visit(((first + k / taps) * layer.height + y) * layer.width + x,
                output * inputs * taps + k, plane * rows * columns + pixel);
      }
    }
}

std::vector<int64_t> literalsOf(llvm::ArrayRef<double> values) {
  std::vector<int64_t> literals;
  for (const double value : values) literals.push_back(floatLiteral(kF32, value));
  return literals;
}

/// Convolves, or pools if there are no filters. Small whole numbers make it exact.
Array slide(Twin &twin, const Layer &layer, const Array &input, const Array *filters) {
  const Shape positions{positionsOf(input.shape[2], layer.y), positionsOf(input.shape[3], layer.x)};
  std::vector<double> results(layer.images * layer.outputs * twin.valueOf(elementCount(positions)),
                              filters ? 0 : -HUGE_VAL);
  forEachTerm(layer, [&](int64_t pixel, int64_t weight, int64_t position) {
    const double value = literalAsFloat(input[pixel]);
    double &result = results[position];
    result =
        filters ? result + value * literalAsFloat((*filters)[weight]) : std::max(result, value);
  });
  const std::vector<int64_t> values = literalsOf(results);
  std::vector<NamedAttribute> window = windowOf(layer.y, layer.x, positions);
  if (!filters) return twin.adopt(twin.builder.call("max_pool", input.tensor, window)[0], values);
  window.insert(window.end(), {{"groups", {layer.groups}}, {"finite", {1}}});
  return twin.adopt(twin.builder.call("conv", {input.tensor, filters->tensor}, window)[0], values);
}

Array imagesFor(Twin &twin, const Layer &layer, const Shape &strides = {}) {
  return twin.input(kF32, {layer.images, layer.inputs, layer.height, layer.width}, strides);
}

Array convolve(Twin &twin, const Layer &layer, const Array &input) {
  const Array filters = twin.factor(
      layer.filters, {layer.outputs, layer.inputs / layer.groups, layer.y.taps, layer.x.taps});
  return slide(twin, layer, input, &filters);
}

Array shiftAndRectify(Twin &twin, const Array &result) {
  const Array shifted = twin.apply(Op::Add, {result, twin.input(kF32, {result.shape[1], 1, 1})});
  return twin.apply(Op::Maximum, {twin.apply(Op::Add, {shifted, twin.input(kF32, result.shape)}),
                                  twin.constant(kF32, 1)});
}

void checkLayer(const Layer &layer, bool pools) {
  Twin twin;
  const Array input = imagesFor(twin, layer);
  twin.output(shiftAndRectify(twin, pools ? slide(twin, layer, input, nullptr)
                                          : convolve(twin, layer, input)));
  EXPECT_EQ(twin.executable().kernelIds().size(), 1) << twin.executable().describe();
  atEachWidth([&] {
    twin.check(1);
    twin.check(4);
  });
}

void checkGradients(const Layer &layer) {
  Twin twin;
  const Shape positions{positionsOf(layer.height, layer.y), positionsOf(layer.width, layer.x)};
  const Array images = imagesFor(twin, layer);
  const Array filters =
      twin.input(kF32, {layer.outputs, layer.inputs / layer.groups, layer.y.taps, layer.x.taps});
  const Array seeds = twin.input(kF32, {layer.images, layer.outputs, positions[0], positions[1]});
  std::vector<double> ofImages(elementCount(images.shape).constant());
  std::vector<double> ofFilters(elementCount(filters.shape).constant());
  forEachTerm(layer, [&](int64_t pixel, int64_t weight, int64_t position) {
    ofImages[pixel] += literalAsFloat(seeds[position]) * literalAsFloat(filters[weight]);
    ofFilters[weight] += literalAsFloat(seeds[position]) * literalAsFloat(images[pixel]);
  });
  auto add = [&](const char *name, const Array &first, const Array &second, const Shape &sizes,
                 llvm::ArrayRef<double> expected) {
    std::vector<NamedAttribute> window = windowOf(layer.y, layer.x, sizes);
    window.push_back({"groups", {layer.groups}});
    const Tensor result = twin.builder.call(name, {first.tensor, second.tensor}, window)[0];
    const Array sums = twin.adopt(result, literalsOf(expected));
    twin.output(twin.apply(Op::Add, {sums, twin.input(kF32, sums.shape)}));
  };
  add("conv_transpose", seeds, filters, {layer.height, layer.width}, ofImages);
  add("conv_filters", images, seeds, positions, ofFilters);
  atEachWidth([&] {
    twin.check(1);
    twin.check(4);
  });
}

constexpr WindowAxis kSame3{3, 1, 1, 1};

TEST(Windows, TakeAnyStrideDilationAndPadding) {
  std::mt19937 random(1);
  auto upTo = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  for (int round = 0; round < 90; ++round) {
    SCOPED_TRACE(round);
    auto axis = [&] { return WindowAxis{upTo(4), upTo(3), upTo(2), upTo(3) - 1}; };
    Layer layer{upTo(3), upTo(4), upTo(9), upTo(9), upTo(40), axis(), axis(), upTo(3)};
    layer.height += layer.y.span() - 1;
    layer.width += layer.x.span() - 1;
    if (round % 3 != 0) layer.inputs = 1;
    if (round % 3 == 2) layer.outputs = 1;
    layer.inputs *= layer.groups;
    layer.outputs *= layer.groups;
    checkLayer(layer, round % 3 == 2);
    checkGradients(layer);
  }
}

TEST(Windows, AreCutIntoBlocksPassesAndBands) {
  checkLayer({2, 100, 53, 9, 7, {3, 2, 1, 1}, {3, 2, 1, 1}}, false);
  checkLayer({3, 530, 9, 5, 5, {}, {}}, false);
  checkLayer({1, 3, 7, 70, 65, {7, 2, 1, 3}, {7, 2, 1, 3}}, false);
  checkLayer({1, 3, 20, 32, 48, {16, 16}, {16, 16}}, false);
  checkLayer({2, 3, 6, 90, 150, kSame3, kSame3, 3}, false);
  checkLayer({1, 3, 3, 131, 150, {3, 2, 1, 1}, {3, 2, 1, 1}, 3}, true);
  checkLayer({1, 2, 2, 1, 9000, {}, {5, 1, 3, 6}, 2}, false);
}

TEST(Windows, HaveGradientsInBlocksPassesAndBands) {
  checkGradients({7, 45, 133, 9, 17, {3, 2, 1, 1}, {3, 2, 1, 1}});
  checkGradients({3, 1100, 9, 7, 7, {}, {}});
  checkGradients({1, 2, 1500, 17, 17, {2}, {}});
  checkGradients({1, 3, 7, 70, 65, {7, 2, 1, 3}, {7, 2, 1, 3}});
  checkGradients({1, 3, 20, 33, 48, {16, 16}, {16, 16}});
  checkGradients({2, 3, 6, 90, 150, kSame3, kSame3, 3});
  checkGradients({1, 3, 3, 131, 150, {5, 2, 1, 2}, {5, 2, 1, 2}, 3});
  // These go by Winograd's method.
  checkGradients({3, 70, 37, 13, 15, kSame3, kSame3});
  checkGradients({2, 70, 140, 6, 8, kSame3, kSame3});
  checkGradients({2, 70, 70, 10, 37, {3, 1, 1, 3}, {3}, 2});
}

TEST(Windows, SumStripsOfRowsOfAnyLength) {
  for (const int64_t taps : {3, 5, 7})
    for (const int64_t width : {4, 7, 19, 32})
      checkLayer({1,
                  2,
                  2,
                  7 + width % 5 * 2,
                  width,
                  {taps, 1, 1, taps / 2},
                  {taps, 1 + width % 2, 1, taps / 2},
                  2},
                 false);
}

TEST(Winograd, TakesOddSizesAndManyChannels) {
  checkLayer({3, 40, 37, 13, 15, kSame3, kSame3}, false);
  checkLayer({1, 150, 30, 16, 14, kSame3, kSame3}, false);
  checkLayer({2, 70, 70, 10, 37, {3}, {3, 1, 1, 2}, 2}, false);
}

TEST(Winograd, FailsRatherThanTurnAnInfinityIntoNan) {
  Twin twin;
  const Layer layer{1, 48, 48, 16, 16, kSame3, kSame3};
  const Array input = twin.input(kF32, {1, 48, 16, 16}, [](size_t position) {
    return floatLiteral(kF32, position == 1000 ? HUGE_VAL : 1);
  });
  twin.output(convolve(twin, layer, input));
  atEachWidth([&] { EXPECT_FALSE(twin.runAndCompare()); });
}

TEST(Conv, TakesChannelsLastAndFeedsTheNextLayer) {
  Twin twin;
  const Layer first{2, 5, 6, 7, 9, kSame3, kSame3}, second{2, 6, 6, 7, 9, {}, {}};
  const Array hidden = convolve(twin, first, imagesFor(twin, first, {315, 1, 45, 5}));
  twin.output(twin.apply(Op::Add, {convolve(twin, second, hidden), hidden}), {378, 1, 54, 6});
  twin.output(convolve(twin, second, hidden), {378, 1, 54, 6});
  twin.check(2);
}

TEST(Conv, TakesFiltersOfHalves) {
  const Layer kLayers[] = {{2, 131, 23, 9, 7, {3, 2, 1, 1}, {3, 2, 1, 1}},
                           {3, 1101, 9, 5, 5, {}, {}},
                           {1, 64, 40, 12, 12, {}, {}, 2},
                           {1, 3, 7, 30, 35, {7, 2, 1, 3}, {7, 2, 1, 3}},
                           {1, 3, 5, 32, 200, {16, 16}, {32, 2}},
                           {1, 3, 5, 33, 35, {32}, {32}},
                           {2, 3, 6, 9, 15, kSame3, kSame3, 3},
                           {1, 150, 30, 16, 14, kSame3, kSame3}};
  for (Layer layer : kLayers)
    for (const DType half : kHalves) {
      layer.filters = half;
      checkLayer(layer, false);
    }
}

TEST(Conv, TakesSymbolicSizes) {
  for (const std::vector<int64_t> &sizes : {std::vector<int64_t>{2, 5, 33}, {4, 2, 2}}) {
    Twin twin({3, 8, 8}, sizes);
    const Layer layer{sizes[0], 4, 6, sizes[1], sizes[2], kSame3, {3, 2, 1, 1}};
    const Array input = twin.input(kF32, {Dim::symbol(0), 4, Dim::symbol(1), Dim::symbol(2)});
    twin.output(shiftAndRectify(twin, convolve(twin, layer, input)));
    twin.check(2);
  }
}

TEST(Conv, RefusesFiltersThatDoNotFit) {
  Twin twin;
  const Tensor images = twin.input(kF32, {1, 4, 8, 8}).tensor;
  const Tensor filters = twin.input(kF32, {2, 3, 1, 1}).tensor;
  std::vector<NamedAttribute> window = windowOf({}, {}, {8, 8});
  window.push_back({"groups", {1}});
  EXPECT_THROW(twin.builder.call("conv", {images, filters}, window), std::invalid_argument);
}

struct Head {
  int64_t heads, queries, keys, depth, features;
  DType dtype = kF32;
};

/// The values are positive, so that an error in units of the last place has a meaning.
void checkAttention(const Head &size, bool isMasked, bool isCausal) {
  constexpr double kScale = 0.03125;
  Twin twin;
  const Array q = twin.factor(size.dtype, {size.heads, size.queries, size.depth},
                              Shape{size.depth, size.heads * size.depth, 1});
  const Array k = twin.factor(size.dtype, {size.heads, size.keys, size.depth});
  const Array v = twin.apply(Op::Abs, {twin.input(kF32, {1, size.keys, size.features})});
  const Array mask = twin.input(kF32, {size.queries, size.keys}, [&](size_t position) {
    const auto query = static_cast<int64_t>(position) / size.keys;
    const auto key = static_cast<int64_t>(position) % size.keys;
    const bool isHidden = query == 1 || (query == 2 && key < size.keys - 1) || position % 7 == 3;
    return floatLiteral(kF32, isHidden ? -HUGE_VAL : static_cast<double>(position % 3));
  });
  std::vector<int64_t> values;
  for (int64_t row = 0; row < size.heads * size.queries; ++row) {
    const int64_t query = row % size.queries;
    std::vector<double> sums(size.features);
    double total = 0;
    for (int64_t key = 0; key < size.keys && (!isCausal || key <= query); ++key) {
      double score = isMasked ? literalAsFloat(mask[query * size.keys + key]) : 0;
      for (int64_t d = 0; d < size.depth; ++d)
        score += kScale * literalAsFloat(q[row * size.depth + d]) *
                 literalAsFloat(k[(row / size.queries * size.keys + key) * size.depth + d]);
      total += std::exp(score);
      for (auto [feature, sum] : llvm::enumerate(sums))
        sum += std::exp(score) * literalAsFloat(v[key * size.features + feature]);
    }
    for (const double sum : sums)
      values.push_back(floatLiteral(kF32, total == 0 ? 0 : sum / total));
  }
  auto forEachHead = [&](Tensor x, int64_t rows, int64_t columns) {
    return twin.builder.broadcast(x, {size.heads, rows, columns});
  };
  std::vector<Tensor> operands{
      q.tensor, k.tensor,
      forEachHead(twin.builder.cast(v.tensor, size.dtype), size.keys, size.features),
      twin.builder.constant(kF32, kScale)};
  if (isMasked) operands.push_back(forEachHead(mask.tensor, size.queries, size.keys));
  const Tensor result = twin.builder.call("attention", operands, {{"causal", {isCausal}}})[0];
  twin.output(twin.permute(twin.adopt(result, values), {1, 0, 2}));
  // One for the values, one for the scale, and none for the change of layout.
  EXPECT_EQ(twin.executable().kernelIds().size(), 3) << twin.executable().describe();
  atEachWidth([&] {
    twin.check(1, 32);
    twin.check(3, 32);
  });
}

TEST(Attention, TakesMasksAndBlocksOfKeys) {
  for (const Head &size : {Head{3, 5, 9, 7, 5}, {2, 70, 300, 16, 13}, {1, 290, 140, 8, 20}})
    for (int variant = 0; variant < 4; ++variant)
      checkAttention(size, variant % 2 == 1, variant >= 2);
}

TEST(Attention, TakesHalves) {
  for (const DType half : kHalves) {
    checkAttention({3, 5, 9, 7, 5, half}, true, false);
    checkAttention({2, 70, 300, 18, 21, half}, false, true);
  }
}

} // namespace
} // namespace sot::graph::test
