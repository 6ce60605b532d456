#include "opcode/native/differentiable.h"

#include "graph/autodiff/differentiate.h"
#include "graph/passes/narrow_floats.h"
#include "opcode/fault.h"
#include "opcode/native/flow.h"
#include "opcode/native/lowering.h"

namespace sot {

namespace {

/// Fixed costs of a forward and a backward pass, in tenths of one call that records a gradient.
constexpr int64_t callCost = 10, viewCost = 7, plainCallCost = 3;
constexpr int64_t nodeCost = 20, inputCost = 1, outputCost = 2, copyCost = 4;

/// The `Executable::work` that is done in the time of one such tenth, and in the time that eager
/// spends, in both passes, on one element of an argument or result.
constexpr int64_t workPerCost = 1 << 15, workPerElement = 24;

/// Fusing large tensors saves about one such tenth for this many elements that eager touches.
constexpr int64_t elementsPerCost = 1 << 14;

/// A start is tried with this many ends. Together, the tries of a stretch lower each of its steps
/// at most `mostPasses` times on average.
constexpr size_t mostEnds = 3, mostPasses = 8;

Object flagTuple(const std::vector<bool> &flags) {
  OwnedList items;
  for (bool flag : flags) items.add(boolean(flag));
  return makeTuple(items);
}

class Planner {
public:
  explicit Planner(const Segment &segment)
      : segment(segment), flow(segment), sizes(segment.hints) {}

  /// Plans the steps from `begin` on that can all be lowered, and returns their end.
  size_t planStretch(size_t begin, const Autograd &autograd, std::vector<Region> &regions) const {
    RegionBuilder scout(segment, begin, &autograd);
    while (scout.end() < segment.steps.size() && scout.absorb()) continue;
    auto budget = static_cast<int64_t>(mostPasses * (scout.end() - begin));
    for (size_t start = begin; start < scout.end() && budget > 0; ++start)
      for (size_t end : possibleEnds(start, scout.end())) {
        budget -= static_cast<int64_t>(end - start);
        if (std::optional<Region> region = tryBuild(start, end, autograd)) {
          regions.push_back(std::move(*region));
          start = end - 1;
          break;
        }
      }
    return scout.end();
  }

private:
  llvm::ArrayRef<Step> steps(size_t begin, size_t end) const {
    return llvm::ArrayRef(segment.steps).slice(begin, end - begin);
  }

  static int64_t fixedCost(llvm::ArrayRef<Step> steps) {
    int64_t cost = 0;
    for (const Step &step : steps)
      if (step.kind == Step::Tensor)
        cost += computesWithGradient(step) ? callCost
                : givesGradient(step)      ? viewCost
                                           : plainCallCost;
    return cost;
  }

  int64_t elementsIn(const Layout *layout) const {
    return layout ? sizes.hint(graph::elementCount(layout->shape())) : 0;
  }

  int64_t elementsTouched(llvm::ArrayRef<Step> steps) const {
    int64_t count = 0;
    for (const Step &step : steps) {
      if (!computesWithGradient(step)) continue;
      forEachRegister(step, [&](uint32_t index) { count += elementsIn(segment.layouts[index]); });
      forEachNewTensor(step, [&](const Expectation &leaf) { count += elementsIn(leaf.layout); });
    }
    return count;
  }

  /// What fusing the steps saves, before the cost of their inputs and outputs.
  int64_t grossGain(llvm::ArrayRef<Step> steps) const {
    const bool savesPasses = llvm::count_if(steps, computesWithGradient) > 1;
    return fixedCost(steps) - nodeCost +
           (savesPasses ? elementsTouched(steps) / elementsPerCost : 0);
  }

  /// The latest ends at which all that is still in use can be the outputs of one autograd node.
  llvm::SmallVector<size_t, mostEnds> possibleEnds(size_t begin, size_t limit) const {
    llvm::SmallVector<size_t, mostEnds> ends;
    if (!givesGradient(segment.steps[begin])) return ends;
    for (size_t end = limit; end > begin && ends.size() < mostEnds; --end) {
      if (!computesWithGradient(segment.steps[end - 1])) continue;
      llvm::SmallVector<uint32_t, 4> outputs;
      bool fit = true;
      for (const Step &step : steps(begin, end))
        forEachNewTensor(step, [&](const Expectation &leaf) {
          if (segment.lastUse[leaf.target] < end) return;
          outputs.push_back(leaf.target);
          fit &= leaf.layout->signature.needsGradient && !leaf.isView;
        });
      if (fit && !outputs.empty() && grossGain(steps(begin, end)) > inputCost + outputCost &&
          flow.canShareNode(outputs, end))
        ends.push_back(end);
    }
    return ends;
  }

  /// Gives the graph of the gradients that the adapter's node returns.
  graph::Graph differentiate(const graph::Graph &forward, Backward &backward) const {
    std::vector<graph::Wanted> wanted;
    const Object edges = attribute(backward.node, SOT_NAME("edges"));
    for (PyObject *edge : itemsOf(edges)) {
      const auto index = static_cast<unsigned>(PyLong_AsLong(edge));
      Layout layout = backward.inputs[index].layout;
      layout.type = backward.outputs.front().layout.type;
      if (!isDense(layout, sizes)) {
        const graph::Shape strides = graph::rowMajorStrides(layout.shape());
        for (auto [extent, stride] : llvm::zip(layout.strides, strides)) extent.value = stride;
      }
      wanted.push_back({index, layout.strideShape()});
      backward.gradients.push_back({index, layout, makerOf(layout)});
    }
    return graph::differentiate(forward, backward.inputs.size(), wanted);
  }

  /// Has the adapter choose what to save. Gives the number of inputs that it copies for that.
  std::optional<int64_t> chooseSaved(const graph::Graph &graph, Backward &backward) const {
    std::vector<bool> read, exposed, dense;
    for (auto [index, input] : llvm::enumerate(backward.inputs)) {
      read.push_back(graph::readsInput(graph, index));
      if (read.back()) backward.reads.push_back(index);
      exposed.push_back(flow.isExposed(input.operand.index));
      dense.push_back(isDense(input.layout, sizes));
    }
    const Object copies =
        callObject(attribute(backward.node, SOT_NAME("choose_saved")),
                   {{flagTuple(read).get(), flagTuple(exposed).get(), flagTuple(dense).get(),
                     integer(std::ssize(backward.calls)).get()}});
    return copies == Py_None ? std::nullopt : std::optional(PyLong_AsLongLong(copies));
  }

  std::optional<Region> build(size_t begin, size_t end, const Autograd &autograd) const {
    RegionBuilder builder(segment, begin, &autograd);
    while (builder.end() < end)
      if (!builder.absorb()) return std::nullopt;
    std::optional<graph::Graph> forward = builder.close();
    const Region &draft = builder.draft();
    int64_t gain = grossGain(steps(begin, end)) - inputCost * std::ssize(draft.inputs) -
                   outputCost * std::ssize(draft.outputs);
    if (!forward || gain <= 0) return std::nullopt;

    auto backward = std::make_shared<Backward>(segment, draft);
    // Which tensors a call saves does not depend on the value of a float.
    const std::vector<double> scalars(draft.scalars.size(), 1);
    backward->node =
        callObject(autograd.observe, {{makeRun(backward, segment.hints, scalars).get()}});
    if (backward->node == Py_None) return std::nullopt;
    graph::Graph gradients = differentiate(*forward, *backward);
    const std::optional<int64_t> copies = chooseSaved(gradients, *backward);
    if (!copies) return std::nullopt;
    gain -= *copies * copyCost;
    if (gain <= 0) return std::nullopt;

    Region region = builder.compile(std::move(*forward));
    if (narrowsFloats) graph::narrowFloats(gradients);
    backward->code = graph::Executable::compile(std::move(gradients), {});
    const int64_t work = backward->code->work(segment.hints);
    if (segment.hints.empty()) backward->fixedWork = work;
    if (work > gain * workPerCost + elementsTouched(steps(begin, end)) * workPerElement -
                   region.code->work(segment.hints))
      return std::nullopt;
    region.backward = std::move(backward);
    return region;
  }

  std::optional<Region> tryBuild(size_t begin, size_t end, const Autograd &autograd) const {
    try {
      return build(begin, end, autograd);
    } catch (const PythonError &) {
      if (isInterruption()) throw;
      PyErr_Clear();
      return std::nullopt;
    } catch (const std::invalid_argument &) {
      return std::nullopt; // An operation has no gradient rule.
    }
  }

  const Segment &segment;
  Flow flow;
  graph::Assumptions sizes;
};

} // namespace

std::vector<Region> planDifferentiable(const Segment &segment) {
  std::vector<Region> regions;
  if (llvm::none_of(segment.steps, computesWithGradient)) return regions;
  const Planner planner(segment);
  try {
    for (size_t position = 0; position < segment.steps.size(); ++position) {
      const Step &step = segment.steps[position];
      const Autograd *autograd = step.lower ? autogradOf(*step.framework) : nullptr;
      if (autograd && givesGradient(step))
        position = std::max(position + 1, planner.planStretch(position, *autograd, regions)) - 1;
    }
  } catch (const std::exception &fault) {
    reportFault(fault.what());
  }
  return regions;
}

} // namespace sot
