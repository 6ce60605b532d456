#include "opcode/native/differentiable.h"

#include "graph/ops/library_op.h"
#include "opcode/native/cost_model.h"
#include "opcode/native/declining.h"
#include "opcode/native/lowering.h"
#include "opcode/native/saving.h"

namespace sot {

namespace {

/// A start is tried with this many ends. Together, the tries in a run of steps lower each of its
/// steps at most `mostPasses` times on average.
constexpr size_t mostEnds = 3, mostPasses = 8;

/// A node keeps all that it saved until it has made all its gradients, where eager frees as it
/// goes. So a region takes no further matmul once its matmuls have touched this many bytes.
constexpr double mostMatmulBytes = 8 << 20;

constexpr const char *doesNotPay = "no fused autograd node around it would be faster";
constexpr const char *isNotPrivate = "others could write to a tensor that its gradient reads";

/// The large matmuls of one step.
struct Matmuls {
  double multiplications = 0, bytes = 0;

  void add(const graph::Graph &graph, const graph::Node &call) {
    const double count = graph.estimate(graph::libraryOp(call).costOf(graph, call).multiplications);
    if (count == 0) return;
    multiplications += count;
    auto touch = [&](const graph::Node &node) {
      bytes += graph.estimate(graph::elementCount(node.shape) * itemSize(node.dtype));
    };
    touch(call);
    for (const graph::NodeId operand : call.operands) touch(graph[operand]);
  }
};

class Planner {
public:
  explicit Planner(Planning &planning)
      : planning(planning), segment(planning.segment), flow(segment), sizes(segment.hints),
        matmuls(segment.steps.size()), existsFrom(segment.layouts.size()) {
    for (auto [position, step] : llvm::enumerate(segment.steps)) {
      size_t oldest = position + 1;
      forEachRegister(step, [&](uint32_t index) { oldest = std::min(oldest, existsFrom[index]); });
      forEachNewTensor(step, [&, next = position + 1](const ValueCheck &leaf) {
        existsFrom[leaf.target] = leaf.isView ? oldest : next;
      });
    }
  }

  /// Plans the steps from `begin` on that can all be lowered, and returns their end.
  size_t planRun(size_t begin, const Autograd &with, std::vector<Region> &regions) {
    autograd = &with;
    const size_t limit = scout(begin);
    auto budget = static_cast<int64_t>(mostPasses * (limit - begin));
    for (size_t start = begin; start < limit && budget > 0; ++start)
      for (size_t end : possibleEnds(start, limit)) {
        budget -= static_cast<int64_t>(end - start);
        if (tryBuild(start, end, regions)) {
          start = end - 1;
          break;
        }
      }
    decline(begin, limit, doesNotPay);
    return limit;
  }

private:
  /// The other steps get their reasons when plain regions are planned.
  void decline(size_t begin, size_t end, const std::string &reason) {
    for (size_t position = begin; position < end; ++position)
      if (computesWithGradient(segment.steps[position]))
        planning.decline(position, position + 1, reason);
  }

  /// Whether a region of the steps from `begin` to `end` would leave a tensor that `step` needs to
  /// be private within others' reach.
  bool exposesPrivate(const Step &step, size_t begin, size_t end) const {
    if (!step.lower || !computesWithGradient(step)) return false;
    const Object answer = callObject(autograd->privateTensors, {step.lower});
    if (answer == Py_None) return false;
    int64_t arguments = PyLong_AsLongLong(itemsOf(answer)[0]);
    bool exposes = false;
    forEachRegister(step, [&](uint32_t index) {
      const Layout *layout = segment.layouts[index];
      if (!layout || arguments-- <= 0) return;
      exposes |= flow.isExposed(index) && existsFrom[index] <= begin &&
                 layout->signature.nativeType() != graph::DType::Bool;
    });
    if (itemsOf(answer)[1] == Py_True)
      forEachNewTensor(step, [&](const ValueCheck &leaf) {
        exposes |= flow.isExposed(leaf.target) && segment.lastUse[leaf.target] >= end;
      });
    return exposes;
  }

  /// Finds where the steps that can be lowered end, and notes their matmuls.
  size_t scout(size_t begin) {
    RegionBuilder builder(segment, begin, autograd, &planning);
    std::vector<size_t> firstNodes = {0};
    while (builder.end() < segment.steps.size() &&
           !exposesPrivate(segment.steps[builder.end()], begin, segment.steps.size()) &&
           builder.absorb())
      firstNodes.push_back(builder.nodeCount());
    // A step that ends a run gets another try, at the start of the next.
    if (builder.end() == begin)
      decline(begin, begin + 1, builder.refusal().empty() ? isNotPrivate : builder.refusal());
    if (const std::optional<graph::Graph> graph = builder.close())
      for (size_t step = 0; step + 1 < firstNodes.size(); ++step)
        for (size_t id = firstNodes[step]; id < firstNodes[step + 1]; ++id)
          if (graph::isLibraryCall(*graph, graph->nodes[id]))
            matmuls[begin + step].add(*graph, graph->nodes[id]);
    return builder.end();
  }

  llvm::ArrayRef<Step> steps(size_t begin, size_t end) const {
    return llvm::ArrayRef(segment.steps).slice(begin, end - begin);
  }

  int64_t elementsIn(const Layout *layout) const {
    return layout ? sizes.hint(graph::elementCount(layout->shape())) : 0;
  }

  double grossGain(size_t begin, size_t end) const {
    double multiplications = 0;
    for (size_t step = begin; step < end; ++step) multiplications += matmuls[step].multiplications;
    return grossGainOfNode(steps(begin, end), segment, multiplications);
  }

  /// The number of elements that are still in use at `end`, if they can be the outputs of one node.
  std::optional<int64_t> widthAt(size_t begin, size_t end) const {
    if (!computesWithGradient(segment.steps[end - 1])) return std::nullopt;
    llvm::SmallVector<uint32_t, 4> outputs;
    int64_t width = 0;
    bool fit = true;
    for (const Step &step : steps(begin, end))
      forEachNewTensor(step, [&](const ValueCheck &leaf) {
        if (segment.lastUse[leaf.target] < end) return;
        outputs.push_back(leaf.target);
        width += elementsIn(leaf.layout);
        fit &= leaf.layout->signature.needsGradient && !leaf.isView;
      });
    const bool isPossible =
        fit && !outputs.empty() && grossGain(begin, end) > 0 && flow.canShareNode(outputs, end);
    return isPossible ? std::optional(width) : std::nullopt;
  }

  /// The latest ends; or, where memory limits the region, those that fuse most for their width.
  llvm::SmallVector<size_t> possibleEnds(size_t begin, size_t limit) const {
    if (!givesGradient(segment.steps[begin])) return {};
    size_t last = begin;
    for (double bytes = 0; last < limit && (bytes < mostMatmulBytes || matmuls[last].bytes == 0);)
      bytes += matmuls[last++].bytes;
    llvm::SmallVector<std::pair<double, size_t>> ranked;
    for (size_t end = last; end > begin && (last < limit || ranked.size() < mostEnds); --end)
      if (const std::optional<int64_t> width = widthAt(begin, end))
        ranked.emplace_back(
            elementsDifferentiated(steps(begin, end), segment) / static_cast<double>(*width), end);
    if (last < limit) llvm::sort(ranked, std::greater());
    return llvm::to_vector(llvm::make_second_range(llvm::ArrayRef(ranked).take_front(mostEnds)));
  }

  Region build(size_t begin, size_t end) const {
    RegionBuilder builder(segment, begin, autograd, &planning);
    while (builder.end() < end) need(builder.absorb(), doesNotPay);
    std::optional<graph::Graph> forward = builder.close();
    const Region &draft = builder.draft();
    const double gross = grossGain(begin, end);
    if (!forward || gross <= priceOfNodeEnds(draft, 0)) throw std::invalid_argument(doesNotPay);

    auto backward = std::make_shared<Backward>(segment, draft);
    // Which tensors a call saves does not depend on the value of a float.
    const std::vector<double> scalars(draft.scalars.size(), 1);
    const Object run = makeRun(backward, segment.hints, scalars);
    backward->node = callObject(autograd->observe, {{run.get(), segment.steps[begin].lower}});
    backward->differentiate(*forward, positionsIn(backward->node, SOT_NAME("edges")),
                            positionsIn(backward->node, SOT_NAME("contiguous")));
    graph::Passes passes = chooseSaved(*forward, flow, *backward);
    const double gain =
        gross - priceOfNodeEnds(draft, positionsIn(backward->node, SOT_NAME("copied")).size());
    need(gain > 0, doesNotPay);

    Region region = builder.compile(std::move(passes.forward));
    backward->compile(std::move(passes.backward));
    check(PyObject_SetAttr(backward->node, SOT_NAME("gain"), own(PyFloat_FromDouble(gain))));
    region.backward = std::move(backward);
    need(keepsUpWithFramework(region, segment, gain), doesNotPay);
    return region;
  }

  bool tryBuild(size_t begin, size_t end, std::vector<Region> &regions) {
    for (size_t position = begin; position < end; ++position)
      if (exposesPrivate(segment.steps[position], begin, end)) {
        decline(position, position + 1, isNotPrivate);
        return false;
      }
    const auto against = reasonAgainst([&] { regions.push_back(build(begin, end)); });
    if (against) decline(begin, end, *against);
    return !against;
  }

  Planning &planning;
  const Segment &segment;
  DataFlow flow;
  graph::Assumptions sizes;
  std::vector<Matmuls> matmuls;   ///< By step.
  std::vector<size_t> existsFrom; ///< By register: the first step before which its memory exists.
  const Autograd *autograd = nullptr;
};

} // namespace

std::vector<Region> planDifferentiable(Planning &planning) {
  const Segment &segment = planning.segment;
  std::vector<Region> regions;
  if (llvm::none_of(segment.steps, computesWithGradient)) return regions;
  Planner planner(planning);
  size_t position = 0;
  const std::optional<std::string> against = reasonAgainst([&] {
    for (; position < segment.steps.size(); ++position) {
      const Step &step = segment.steps[position];
      const Autograd *autograd = step.lower ? autogradOf(*step.framework) : nullptr;
      if (autograd && givesGradient(step))
        position = std::max(position + 1, planner.planRun(position, *autograd, regions)) - 1;
    }
  });
  if (against) planning.decline(position, segment.steps.size(), *against);
  return regions;
}

} // namespace sot
