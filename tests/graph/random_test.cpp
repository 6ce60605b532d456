// Seeded random programs, compiled and compared with the reference. SOT_FUZZ_SEEDS=first:count runs
// others than the usual ones.

#include "tests/graph/text/parse.h"
#include "tests/graph/twin.h"

#include <cmath>
#include <numeric>
#include <random>

namespace sot::graph::test {
namespace {

class RandomProgram {
public:
  explicit RandomProgram(unsigned seed)
      : random_(seed), isLarge_(seed % 8 == 0), twin_({9, 14}, {6 + below(30), below(40)}) {
    dtype_ =
        chance(2) ? pick({DType::F32, DType::F64}) : static_cast<DType>(1 + below(kDTypeCount - 1));
    const Shape shape = randomShape();
    for (int count = 1 + below(3); count > 0; --count) addInput(shape);
    for (int count = 3 + below(14); count > 0; --count) step();
    for (int count = 1 + below(3); count > 0; --count) {
      const Array array = any();
      twin_.output(array, chance(4) ? denseStrides(array.shape, 1) : Shape());
    }
  }

  /// Tells whether the program was valid for the symbols of the run.
  bool check() {
    if (!twin_.assumptionsHold()) return false;
    twin_.executable(chance(3));
    // The sign of a zero that min or max picks depends on the order of the reduction.
    twin_.check(3, 0.25);
    return true;
  }

  std::string text() { return print(twin_.builder.finish()); }

private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool chance(int oneIn) { return below(oneIn) == 0; }
  template <typename T> T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  int axisOf(const Array &array) { return below(array.shape.size()); }
  /// Recent arrays are the likeliest, which makes chains.
  Array any() {
    return pool_[pool_.size() - 1 -
                 below(chance(2) ? std::min<size_t>(2, pool_.size()) : pool_.size())];
  }
  int64_t least(const Dim &size) {
    return std::min(twin_.valueOf(size), twin_.assumptions.hint(size));
  }

  Shape randomShape() {
    if (isLarge_)
      return pick<Shape>({{70001},
                          {300, 270},
                          {272, 256},
                          {22000, 3},
                          {3, 23001},
                          {5, 130, 110},
                          {Dim::symbol(0), 2048}});
    Shape shape;
    for (int rank = 1 + below(3); rank > 0; --rank)
      shape.push_back(chance(5) ? Dim::symbol(below(2))
                                : pick({1, 2, 3, 3, 4, 5, 6, 8, 12, 16, 17, 33, 64}));
    if (chance(40)) shape[0] = 0;
    return shape;
  }

  std::vector<int> shuffled(size_t count) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = count; i > 1; --i) std::swap(order[i - 1], order[below(i)]);
    return order;
  }

  Shape denseStrides(const Shape &shape, int gap) {
    Shape strides(shape.size());
    Dim stride = gap;
    for (int axis : shuffled(shape.size())) {
      strides[axis] = stride;
      stride *= shape[axis];
    }
    return strides;
  }

  Array addInput(const Shape &shape) {
    Shape strides = chance(3) ? denseStrides(shape, chance(3) ? 2 : 1) : rowMajorStrides(shape);
    for (auto [stride, size] : llvm::zip(strides, shape))
      if (chance(12)) stride *= least(size) > 0 ? pick({-1, -1, 0}) : 1;
    return pool_.emplace_back(twin_.input(dtype_, shape, strides));
  }

  /// An array that broadcasts to the shape of `model`.
  Array partner(const Array &model) {
    for (int tries = 0; tries < 6; ++tries) {
      Array other = any();
      auto fits = [](const Dim &size, const Dim &wanted) { return size == 1 || size == wanted; };
      if (other.shape.size() <= model.shape.size() &&
          std::equal(other.shape.rbegin(), other.shape.rend(), model.shape.rbegin(), fits))
        return other;
    }
    if (chance(3)) return twin_.constant(dtype_, below(4));
    if (chance(3)) return twin_.cast(twin_.scalar(below(5)), dtype_);
    if (chance(3) && !model.shape.empty())
      return twin_.cast(twin_.iota(model.shape.back()), dtype_);
    Shape shape = model.shape;
    for (Dim &size : shape)
      if (chance(4)) size = 1;
    return addInput(shape);
  }

  /// Floats stay whole numbers with a small total, so that no order of summation rounds.
  void add(const Array &array) {
    if (array.size() > 200000) return;
    double total = 0;
    for (size_t i = 0; isFloat(dtype_) && i < array.size(); ++i)
      total += std::abs(literalAsFloat(array[i]));
    if (total < (1 << 21)) pool_.push_back(array);
  }

  Array randomSlice(const Array &array) {
    const int axis = axisOf(array);
    const Dim size = array.shape[axis];
    if (least(size) < 2) return array;
    const int step = pick({1, 1, 1, 1, -1, 2, 3, -2}), skipped = below(2);
    Dim length = floorDiv(size - skipped - 1, std::abs(step)) + 1;
    if (chance(2))
      length -= below(std::min<int64_t>(least(length), 3));
    else if (chance(2))
      length = below(least(length) + 1);
    return twin_.slice(array, axis, step > 0 ? skipped : size - 1 - skipped, length, step);
  }

  Array randomReshape(const Array &array) {
    Shape shape = array.shape;
    const int axis = axisOf(array), factor = pick({1, 2, 3, 4, 5});
    if (axis > 0 && chance(2)) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (const auto rest = exactQuotient(shape[axis], factor); rest && shape.size() < 4) {
      shape[axis] = *rest;
      shape.insert(shape.begin() + axis + below(2), factor);
    } else {
      std::reverse(shape.begin(), shape.end());
    }
    return twin_.reshape(array, shape);
  }

  Array randomReduction(const Array &array) {
    std::vector<int> axes = shuffled(array.shape.size());
    axes.resize(1 + (chance(2) ? 0 : below(axes.size())));
    using enum Reduction;
    Reduction kind =
        pick({Sum, Sum, Sum, Min, Max, Any, All, ArgMin, ArgMax, isFloat(dtype_) ? Sum : Prod});
    if (llvm::any_of(axes, [&](int axis) { return least(array.shape[axis]) == 0; })) kind = Sum;
    return twin_.cast(twin_.reduce(kind, array, axes, !chance(3)), dtype_);
  }

  void randomGather(const Array &table) {
    const int axis = axisOf(table);
    const int64_t rows = least(table.shape[axis]) + (chance(10) ? 2 : 0);
    if (least(table.shape[axis]) == 0 || table.size() > 20000) return;
    const Shape shape = pick<Shape>({{}, {3}, {21}, {2, 5}});
    add(twin_.gather(table, axis,
                     twin_.input(DType::I32, shape, [&](size_t) { return below(rows); })));
  }

  void randomWrite(Array target) {
    for (int depth = below(3); depth > 0 && !target.shape.empty(); --depth)
      target = randomSlice(target);
    if (!target.writable) return;
    const Array value = partner(target);
    twin_.write(target,
                chance(2) ? value : twin_.apply(pick({Op::Sub, Op::Maximum}), {target, value}));
  }

  void step() {
    const Array a = any();
    switch (below(a.shape.empty() ? 7 : 17)) {
    case 0:
    case 1:
    case 2:
      return add(twin_.apply(pick({Op::Add, Op::Sub, Op::Mul, Op::Minimum}), {a, partner(a)}));
    case 3: return add(twin_.apply(Op::FloorMod, {a, twin_.constant(dtype_, 7)}));
    case 4:
      return add(twin_.apply(Op::Select, {twin_.apply(Op::Less, {a, partner(a)}), partner(a), a}));
    case 5: return randomWrite(a);
    case 6:
      if (chance(3))
        twin_.require(twin_.apply(Op::NotEqual, {a, twin_.constant(dtype_, pick({3, 101}))}));
      return randomWrite(pool_[0]);
    case 7:
    case 8: return add(randomSlice(a));
    case 9: return add(twin_.permute(a, shuffled(a.shape.size())));
    case 10:
    case 11: return add(randomReshape(a));
    case 12: return add(randomReduction(a));
    case 13: {
      const int axis = axisOf(a);
      return add(twin_.apply(
          Op::Sub, {a, twin_.reduce(least(a.shape[axis]) > 0 ? Reduction::Max : Reduction::Sum, a,
                                    {axis}, true)}));
    }
    case 14: return add(twin_.concat({a, twin_.broadcast(partner(a), a.shape)}, axisOf(a)));
    case 15: return randomGather(a);
    default: {
      Shape shape = a.shape;
      for (Dim &size : shape)
        if (size == 1 && !isLarge_) size = pick({3, 7});
      return add(twin_.broadcast(a, shape));
    }
    }
  }

  std::mt19937 random_;
  bool isLarge_;
  Twin twin_;
  DType dtype_;
  std::vector<Array> pool_;
};

TEST(RandomPrograms, MatchTheReference) {
  unsigned first = 0, count = 200, valid = 0;
  if (const char *setting = std::getenv("SOT_FUZZ_SEEDS")) {
    const auto [begin, length] = llvm::StringRef(setting).split(':');
    ASSERT_FALSE(begin.getAsInteger(10, first) || length.getAsInteger(10, count));
  }
  for (unsigned seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomProgram program(seed);
    const std::string text = program.text();
    EXPECT_EQ(print(parse(text)), text);
    EXPECT_NO_THROW(valid += program.check());
  }
  EXPECT_GE(valid, count * 3 / 4);
}

} // namespace
} // namespace sot::graph::test
