// conv(images, filters) {the attributes of a WindowOp, groups, finite}
// conv_transpose(images, filters) {the same}
// conv_filters(images, seeds) {the same}
//
// The filters of `conv` are `[channels out, channels in / groups, taps down, taps across]`, and the
// padding is zero. With `finite` it fails the run if a result is not finite. The filters may be
// halves. The images, which are always f32 so that an epilogue can make them in place, must then
// hold only values of that dtype.
//
// The others are its gradients, so each of the three has the other two as its own. `conv_transpose`
// takes the gradient of the result and f32 filters, and its `positions` are the sizes of the images
// that it gives. `conv_filters` takes that gradient second, and gives f32 filters.

#include "graph/ir/emit.h"
#include "graph/ops/window.h"
#include "graph/runtime/library/kernels.h"

namespace sot::graph {
namespace {

/// What the three share: each makes one of images, filters and results from the other two.
class ConvFamily : public WindowOp {
public:
  Cost costOf(const Graph &graph, const Node &node) const override {
    const Dim count = multiplications(graph, node);
    return {.multiplications = count, .parallelSize = floorDiv(count, kMultiplicationsPerElement)};
  }

  /// A library takes long to find its plan, and converts halves. Our depthwise kernel has a start
  /// for each plane, which a few pixels do not repay.
  double leadOf(const Graph &graph, const Node &node, const Contest &contest) const override {
    constexpr double kPlanning = 10'000, kConverting = 1, kPerPlane = 45, kRepaidPerPixel = 1.6;
    const Shape &images = graph[node.operands[0]].shape;
    const double pixels = graph.estimate(elementCount(images));
    double lead = WindowOp::leadOf(graph, node, contest) + kPlanning;
    if (isHalf(graph[node.operands[1]].dtype)) lead += 2 * pixels * kConverting;
    if (images[1] == node.integer("groups"))
      lead -= std::max(graph.estimate(images[0] * images[1]) * kPerPlane - pixels * kRepaidPerPixel,
                       0.0);
    return lead;
  }

  void guardRounding(Node &node) const override { node.setAttributes({{"finite", {1}}}); }

protected:
  explicit ConvFamily(llvm::StringLiteral name)
      : WindowOp(name, 2, Raises, {{"groups"}, {"finite"}}) {}

  virtual Dim multiplications(const Graph &graph, const Node &node) const = 0;

  static int64_t checkGroups(const Checker &checker, const Node &node, const Dim &channels) {
    const int64_t groups = node.integer("groups");
    checker.check(groups > 0 && checker.equal(floorMod(channels, groups), Dim(0)),
                  "the groups do not divide the channels");
    return groups;
  }

  /// Checks the second operand, and gives its shape.
  static const Shape &checkFilters(const Checker &checker, const Node &node, bool takesHalves) {
    const Node &filters = checker.at(node.operands[1]);
    checker.check(filters.dtype == DType::F32 || (takesHalves && isHalf(filters.dtype)),
                  "the filters have another dtype");
    checker.check(filters.rank() == 4, "the filters do not have four axes");
    checkGroups(checker, node, filters.shape[0]);
    checker.check(checker.equal({filters.shape[2], filters.shape[3]},
                                {node.attribute("taps", 0), node.attribute("taps", 1)}),
                  "the filters do not fit the window");
    return filters.shape;
  }

  static Shape byGroups(const Node &node, const Shape &filters) {
    const int64_t groups = node.integer("groups");
    return {groups, floorDiv(filters[0], groups), filters[1] * tapCount(node)};
  }

  void planConv(const Graph &graph, const Node &node, PlaceOperand place, LibraryCall &call) const {
    planWindows(node, place, call);
    call.attributes.push_back(node.attribute("finite"));
    call.work = floorDiv(multiplications(graph, node), kMultiplicationsPerOperation) +
                elementCount(node.shape) * tapCount(node);
  }

  static void planFilters(const Node &node, PlaceOperand place, LibraryCall &call) {
    ShapedRef &filters = call.operands.emplace_back(place(node.operands[1], 3));
    const Dim stride = filters.memRef.strides[0];
    filters.shape = byGroups(node, filters.shape);
    filters.memRef.strides = {filters.shape[1] * stride, stride, 1};
  }

  /// Adds one of the three with the window of `use`, and with the sizes of `sized` as positions.
  static NodeId addLike(Graph &graph, const Use &use, llvm::StringRef name,
                        llvm::ArrayRef<NodeId> operands, NodeId sized) {
    std::vector<NamedAttribute> attributes = graph[use.node].attributes();
    for (NamedAttribute &attribute : attributes) {
      if (attribute.name == "positions")
        attribute.values = {graph[sized].shape[2], graph[sized].shape[3]};
      if (attribute.name == "finite") attribute.values = {0};
    }
    return addLibraryOp(graph, libraryOp(name), operands, attributes);
  }
};

class Conv final : public ConvFamily {
public:
  Conv() : ConvFamily("conv") {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    TensorType result = inferWindows(checker, node);
    const Shape &filters = checkFilters(checker, node, true);
    checker.check(checker.equal(filters[1] * node.integer("groups"), result.shape[1]),
                  "the filters do not fit the channels");
    result.shape[1] = filters[0];
    return {result};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    return {.operations = 1, .terms = filterSize(graph, node), .isApproximate = true};
  }

  /// Mixing a few channels of each pixel, such as its colours, is elementwise work.
  bool prefersLoops(const Graph &graph, const Node &node) const override {
    constexpr int64_t kFewChannels = 4;
    const Shape &images = graph[node.operands[0]].shape;
    auto isStill = [&](size_t axis) {
      return node.integer("strides", axis) == 1 && node.integer("padding", axis) == 0 &&
             node.shape[2 + axis] == images[2 + axis];
    };
    return tapCount(node) == 1 && node.integer("groups") == 1 && isStill(0) && isStill(1) &&
           images[1].isConstant() && images[1].constant() <= kFewChannels;
  }

  /// The terms have the axes `[images, channels out, channels in, height, width]`.
  NodeId addLoops(Graph &graph, const Node &node) const override {
    const Dim inputs = graph[node.operands[0]].shape[1];
    const Shape all{node.shape[0], node.shape[1], inputs, node.shape[2], node.shape[3]};
    auto spread = [&](NodeId operand, const Shape &own) {
      return addBroadcast(graph, addReshape(graph, addCast(graph, operand, node.dtype), own), all);
    };
    const NodeId terms =
        addElementwise(graph, Op::Mul,
                       {spread(node.operands[0], {all[0], 1, inputs, all[3], all[4]}),
                        spread(node.operands[1], {1, all[1], inputs, 1, 1})});
    return addReshape(graph, addReduce(graph, Op::ReduceSum, terms, 2), node.shape);
  }

  NodeId addGradient(Graph &graph, const Use &use) const override {
    const NodeId images = graph[use.node].operands[0], filters = graph[use.node].operands[1];
    const NodeId seeds = use.gradients[0].value();
    if (use.operand == 0)
      return addLike(graph, use, "conv_transpose", {seeds, addCast(graph, filters, DType::F32)},
                     images);
    const NodeId sums = addLike(graph, use, "conv_filters", {images, seeds}, seeds);
    return addCast(graph, sums, graph[filters].dtype);
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    planConv(graph, node, place, call);
    planFilters(node, place, call);
  }

private:
  static Dim filterSize(const Graph &graph, const Node &node) {
    return graph[node.operands[1]].shape[1] * tapCount(node);
  }
  Dim multiplications(const Graph &graph, const Node &node) const override {
    return elementCount(node.shape) * filterSize(graph, node);
  }
};

class ConvTranspose final : public ConvFamily {
public:
  ConvTranspose() : ConvFamily("conv_transpose") {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    TensorType result = inferWindows(checker, node);
    const Shape &filters = checkFilters(checker, node, false);
    checker.check(checker.equal(filters[0], result.shape[1]),
                  "the filters do not fit the channels");
    result.shape[1] = filters[1] * node.integer("groups");
    return {result};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    const Dim channels = byGroups(node, graph[node.operands[1]].shape)[1];
    return {.operations = 1, .terms = channels * tapCount(node), .isApproximate = true};
  }

  NodeId addGradient(Graph &graph, const Use &use) const override {
    const NodeId images = graph[use.node].operands[0], filters = graph[use.node].operands[1];
    const NodeId seeds = use.gradients[0].value();
    return use.operand == 0 ? addLike(graph, use, "conv", {seeds, filters}, images)
                            : addLike(graph, use, "conv_filters", {seeds, images}, images);
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    planConv(graph, node, place, call);
    planFilters(node, place, call);
    call.extraScratchFloats += (library::kScatteredRows + 2 * library::kMaxLanes) *
                               std::max(library::kScatteredColumns, tapCount(node));
  }

private:
  Dim multiplications(const Graph &graph, const Node &node) const override {
    return elementCount(graph[node.operands[0]].shape) * graph[node.operands[1]].shape[1] *
           tapCount(node);
  }
};

class ConvFilters final : public ConvFamily {
public:
  ConvFilters() : ConvFamily("conv_filters") {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    Shape expected = inferWindows(checker, node).shape;
    const Node &seeds = checker.at(node.operands[1]);
    checker.check(seeds.dtype == DType::F32 && seeds.rank() == 4,
                  "the seeds are not float32 images");
    const Dim inputs = std::exchange(expected[1], seeds.shape[1]);
    checker.sameShape(seeds.shape, expected);
    checkGroups(checker, node, seeds.shape[1]);
    return {{DType::F32,
             {seeds.shape[1], floorDiv(inputs, checkGroups(checker, node, inputs)),
              node.attribute("taps", 0), node.attribute("taps", 1)}}};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    return {.operations = 1, .terms = positionCount(graph, node), .isApproximate = true};
  }

  NodeId addGradient(Graph &graph, const Use &use) const override {
    const NodeId images = graph[use.node].operands[0], seeds = graph[use.node].operands[1];
    const NodeId filters = use.gradients[0].value();
    return use.operand == 0 ? addLike(graph, use, "conv_transpose", {seeds, filters}, images)
                            : addLike(graph, use, "conv", {images, filters}, seeds);
  }

  Shape writtenShape(const Node &node) const override { return byGroups(node, node.shape); }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    planConv(graph, node, place, call);
    call.operands.push_back(place(node.operands[1], 1));
  }

private:
  static Dim positionCount(const Graph &graph, const Node &node) {
    const Shape &seeds = graph[node.operands[1]].shape;
    return seeds[0] * seeds[2] * seeds[3];
  }
  Dim multiplications(const Graph &graph, const Node &node) const override {
    return elementCount(node.shape) * positionCount(graph, node);
  }
};

const Conv kConv;
const ConvTranspose kConvTranspose;
const ConvFilters kConvFilters;

} // namespace
} // namespace sot::graph
