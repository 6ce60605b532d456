#include "opcode/native/lowering.h"

#include "graph/passes/passes.h"
#include "opcode/native/cuda.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/declining.h"
#include "opcode/native/exactness.h"
#include "opcode/native/strides.h"
#include "opcode/segment/to_python.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/ScopeExit.h>

namespace sot {

namespace {

/// These bound the time that one compilation takes.
constexpr size_t mostNodesInRegion = 16'384, mostKernelsInRegion = 512, mostResultsOfCall = 1024;

constexpr const char *otherAliasing = "its native result would share memory otherwise";

Object recordedResults(const Step &step, const Segment &segment,
                       const graph::Assumptions &assumptions) {
  OwnedList results;
  step.result.forEachLeaf([&](const ValueCheck &leaf) {
    const Layout *layout =
        leaf.operand.kind == Operand::Register ? segment.layouts[leaf.operand.index] : leaf.layout;
    if (!layout) return;
    OwnedList sizes;
    for (const Extent &size : layout->sizes) sizes.add(integer(assumptions.hint(size.value)));
    Object name = string(layout->signature.typeName());
    results.add(makeTuple({name, makeTuple(sizes)}));
  });
  return makeList(results);
}

/// Whether a register without a layout holds a complex number, rather than a float.
bool holdsComplex(const Segment &segment, uint32_t index) {
  auto fills = [&](const ValueCheck &check) {
    return check.target == static_cast<int>(index) && check.kind == ValueCheck::Type &&
           check.operand.object == asObject(&PyComplex_Type);
  };
  return llvm::any_of(segment.guards, [&](const Guard &guard) { return fills(guard.expected); }) ||
         llvm::any_of(segment.steps, [&](const Step &step) { return fills(step.result); });
}

PyObject *complexTensorClass() { return SOT_IMPORT("sot._frameworks.lowering.pairs", "Complex"); }
PyObject *complexNumberClass() {
  return SOT_IMPORT("sot._frameworks.lowering.pairs", "ComplexNumber");
}

/// Empty if a lowering has given something other than a tensor.
llvm::SmallVector<graph::Tensor, 2> unwrapParts(PyObject *lowered) {
  if (const std::optional<graph::Tensor> tensor = unwrapTensor(lowered)) return {*tensor};
  if (typeOf(lowered) != complexTensorClass()) return {};
  const auto real = unwrapTensor(attribute(lowered, SOT_NAME("real")));
  const auto imaginary = unwrapTensor(attribute(lowered, SOT_NAME("imag")));
  if (!real || !imaginary) return {};
  return {*real, *imaginary};
}

/// Drops those kept values, from `first` on, that something else needs anyway.
void keepOnlyUnused(graph::Graph &graph, size_t first) {
  std::vector<bool> wanted(graph.nodes.size()), live(graph.nodes.size());
  for (const graph::NodeId id : llvm::drop_begin(graph.kept, first)) wanted[id] = true;
  graph.kept.resize(first);
  graph.forEachRoot([&](graph::NodeId root) { live[root] = true; });
  for (auto id = static_cast<graph::NodeId>(live.size()); id-- > 0;) {
    if (wanted[id] && !live[id]) graph.kept.push_back(id);
    if (wanted[id] || live[id])
      for (const graph::NodeId operand : graph[id].operands) live[operand] = true;
  }
}

void findSuspects(const graph::Graph &graph, Region &region) {
  for (const graph::NodeId check : graph.checks)
    region.requiringSteps.push_back(graph[check].origin.number);
  for (const graph::Node &node : graph.nodes) {
    // The framework raises for an index that is out of range, so that never lasts.
    if (node.op == graph::Op::Gather) llvm::erase(region.requiringSteps, node.origin.number);
    if (node.op == graph::Op::Assert || node.is(graph::OpInfo::MayFail))
      region.guardedSteps.push_back(node.origin.number);
  }
}

} // namespace

RegionBuilder::RegionBuilder(const Segment &segment, size_t begin, const Autograd *autograd,
                             const Planning *planning)
    : segment(segment), autograd(autograd), session(std::make_shared<GraphSession>(segment.hints)),
      planning(planning) {
  region.begin = region.end = begin;
}

bool RegionBuilder::absorb() {
  const Step &step = segment.steps[region.end];
  auto isTensor = [&](uint32_t index) { return segment.layouts[index] != nullptr; };
  if (step.kind == Step::Check)
    region.conditions.push_back(*step.condition);
  else if (step.kind == Step::Host && !anyRegister(step, isTensor))
    region.preparations.push_back({&step});
  else if (!step.lower || region.loweredCalls == mostCallsInRegion ||
           (!autograd && computesWithGradient(step)) ||
           (region.framework &&
            (region.framework != step.framework || region.errorSettings != step.errorSettings ||
             region.cudaDevice != cudaDeviceOf(step, segment))) ||
           !tryLowering(step))
    return false;
  ++region.end;
  return true;
}

/// Autograd records a write to a whole tensor that the region has made as it would a new tensor.
/// A call that gives a new one may also update live-in tensors without a gradient, as statistics.
/// Any call may update live-in integers, as batch norm counts its batches.
bool RegionBuilder::canDifferentiateWrite(const Step &step) const {
  if (hasDetachedView) return false;
  return llvm::all_of(step.written, [&](uint32_t index) {
    const Known *entry = find({Operand::Register, index});
    const bool isMade = entry && entry->maker;
    if (!givesGradient(step))
      return !isMade && isInteger(segment.layouts[index]->signature.nativeType().value());
    if (!step.writesHistory) return !isMade;
    return isMade && !entry->result->isView && entry->result->layout->signature.needsGradient;
  });
}

Object RegionBuilder::loweringOf(const Step &step) const {
  if (!autograd) return share(step.lower);
  need(!step.writes || canDifferentiateWrite(step),
       "a write, among calls with gradients, to a view or to a tensor from outside the region");
  if (!givesGradient(step)) return share(step.lower);
  Object lower = callObject(autograd->lowering, {{step.lower}});
  need(lower != Py_None, "no native gradient for this call");
  return lower;
}

void RegionBuilder::lowerCall(const Step &step) {
  if (planning) need(!planning->barred[region.end], planning->barred[region.end]);
  need(!step.result.items || step.result.items->size() <= mostResultsOfCall, "too many results");
  if (!region.framework) region.cudaDevice = cudaDeviceOf(step, segment);
  session->isCuda = region.cudaDevice.has_value();
  session->givesGradient = autograd && givesGradient(step);
  if (region.cudaDevice) {
    needOneDevice(step, segment, *region.cudaDevice, autograd != nullptr);
    if (!region.framework) needUsableDevice(*region.cudaDevice);
  }
  const graph::Builder::Mark mark = builder.mark();
  const unsigned copies = builder.wastefulCopies();
  const Object lower = loweringOf(step);
  OwnedList arguments;
  arguments.add(wrapBuilder(session, recordedResults(step, segment, builder.assumptions())));
  for (const Operand &argument : step.arguments) arguments.add(present(argument));
  isVouchedFor = false;
  session->context = this;
  auto leave = llvm::make_scope_exit([&] { session->context = nullptr; });
  bindResult(step, step.result, callObject(lower, {arguments, step.names}));
  // What is known of the frameworks' bits is about their CPU kernels.
  auto isExact = [&] { return !region.cudaDevice && (isVouchedFor || builder.isExactSince(mark)); };
  need(!planning || !needsExactBits() || isExact(),
       "a later floor, integer cast or equality test needs the framework's own rounding");
  wouldCopy = region.loweredCalls > 0 && builder.wastefulCopies() != copies;
  need(!wouldCopy, "it would copy a tensor that the region has written a small part of");
  need(nodeCount() <= mostNodesInRegion, "too many operations for one region");
  region.isExact = region.isExact && !autograd && isExact();
}

bool RegionBuilder::tryLowering(const Step &step) {
  const graph::Builder::Mark mark = builder.mark();
  const size_t knownCount = known.size(), preparationCount = region.preparations.size();
  const size_t conditionCount = builder.assumptions().conditions().size();
  const size_t scalarCount = region.scalars.size();
  const int64_t computed = computations;
  const double charged = region.charges;
  builder.setOrigin(region.end);
  std::optional<std::string> against = reasonAgainst([&] { lowerCall(step); });
  if (!against) {
    region.framework = step.framework;
    region.errorSettings = step.errorSettings;
    computations += step.writes;
    for (Region::Input &input : region.inputs)
      if (step.writes && llvm::is_contained(step.written, input.operand.index)) {
        input.written = true;
        input.keepsVersion = autograd && givesGradient(step);
      }
    ++region.loweredCalls;
    return true;
  }
  reason = std::move(*against);
  builder.rollback(mark);
  builder.assumptions().truncate(conditionCount);
  known.resize(knownCount);
  region.preparations.resize(preparationCount);
  region.inputs.resize(mark.inputs);
  std::erase_if(region.draws, [&](const Region::Draw &draw) { return draw.step == region.end; });
  region.scalars.resize(scalarCount);
  computations = computed;
  region.charges = charged;
  return false;
}

const RegionBuilder::Known *RegionBuilder::find(const Operand &operand) const {
  for (const Known &entry : llvm::reverse(known))
    if (entry.operand == operand) return &entry;
  return nullptr;
}

RegionBuilder::Parts RegionBuilder::addInput(const Operand &operand) {
  const Layout *layout = segment.layouts[operand.index];
  if (!layout) {
    region.scalars.push_back(operand);
    if (holdsComplex(segment, operand.index)) return {builder.scalar(), builder.scalar()};
    return {builder.scalar()};
  }
  if (region.cudaDevice && !layout->signature.cudaDevice()) {
    region.scalars.push_back(operand);
    return {builder.cast(builder.scalar(), layout->signature.nativeType().value())};
  }
  region.inputs.push_back({operand, layout->bound()});
  assumeSameOrderOfTies(*layout, builder.assumptions());
  if (const std::optional<graph::DType> part = layout->signature.partType()) {
    const auto [real, imaginary] = builder.pairInput(*part, layout->shape(), layout->strideShape());
    return {real, imaginary};
  }
  return {builder.input(layout->signature.nativeType().value(), layout->shape(),
                        layout->strideShape())};
}

Object RegionBuilder::present(const Operand &operand) {
  if (operand.items) return assemble(operand, [&](const Operand &item) { return present(item); });
  if (operand.kind == Operand::Size) return wrapSize(session, *operand.size);
  if (operand.kind == Operand::Constant) return share(operand.object);
  const Layout *layout = segment.layouts[operand.index];
  if (!find(operand)) known.push_back({operand, addInput(operand)});
  OwnedList parts;
  for (const graph::Tensor part : find(operand)->parts)
    parts.add(layout ? wrapTensor(session, part) : wrapNumber(session, part));
  const Objects wrapped = parts;
  if (wrapped.size() == 1) return share(wrapped.front());
  return callObject(layout ? complexTensorClass() : complexNumberClass(), {wrapped});
}

void RegionBuilder::bindResult(const Step &step, const ValueCheck &expected, PyObject *lowered) {
  constexpr const char *otherResults = "its native version would give other results";
  if (expected.items) {
    const bool isSequence = PyTuple_Check(lowered) || PyList_Check(lowered);
    need(isSequence && expected.items->size() == itemsOf(lowered).size(), otherResults);
    for (auto [item, part] : llvm::zip(*expected.items, itemsOf(lowered)))
      bindResult(step, item, part);
    return;
  }
  if (expected.operand.kind == Operand::Constant)
    return need(expected.operand.object == lowered, otherResults);
  const Parts parts = unwrapParts(lowered);
  need(!parts.empty(), otherResults);
  if (expected.layout) return bindTensor(step, expected, parts);
  // The framework returned an argument itself. A lowering that copied it has changed nothing.
  const Known *argument = find(expected.operand);
  need(argument && (!step.writes || aliases(*argument, parts.front())), otherAliasing);
}

bool RegionBuilder::aliases(const Known &entry, graph::Tensor tensor) const {
  return llvm::any_of(entry.parts,
                      [&](graph::Tensor part) { return builder.aliases(part, tensor); });
}

bool RegionBuilder::aliasesArgument(const Step &step, graph::Tensor tensor) const {
  return anyRegister(step, [&](uint32_t index) {
    const Known *argument = find({Operand::Register, index});
    return argument && aliases(*argument, tensor);
  });
}

void RegionBuilder::bindTensor(const Step &step, const ValueCheck &expected, Parts parts) {
  const Layout &layout = *expected.layout;
  graph::Tensor &tensor = parts.front();
  graph::Assumptions &assumptions = builder.assumptions();
  const graph::Shape shape = builder.shape(tensor);
  constexpr const char *otherShape = "its native result would have another shape";
  for (const graph::Tensor part : parts)
    need(builder.dtype(part) ==
             (parts.size() == 1 ? layout.signature.nativeType() : layout.signature.partType()),
         "its native result would have another dtype");
  need(shape.size() == layout.sizes.size(), otherShape);
  // One size may be written in two ways.
  if (parts.size() == 2) parts[1] = builder.broadcast(parts[1], shape);
  for (auto [size, recorded] : llvm::zip(shape, layout.sizes)) {
    if (recorded.binds) {
      need(assumptions.hint(size) == assumptions.hint(recorded.value), otherShape);
      region.preparations.push_back({nullptr, *recorded.value.asSymbol(), size});
    } else {
      need(assumptions.equal(size, recorded.value), otherShape);
    }
    if (!recorded.value.isConstant()) assumptions.less(1, size);
  }
  const Known *base = step.arguments.empty() ? nullptr : find(step.arguments.front());
  const Layout *whole = base ? layoutIn(base->operand, segment) : nullptr;
  if (whole && aliases(*base, tensor)) assumeSameCuts(*whole, layout, shape, assumptions);
  if (expected.isView) {
    if (whole)
      assumeSameGaps(*whole, builder.shape(base->parts.front()), layout, shape, assumptions);
    // Making the view again later must not repeat a write.
    for (const graph::Tensor part : parts)
      need(!step.writes && aliasesArgument(step, part), otherAliasing);
  } else {
    need(isDense(layout, assumptions), "a result with gaps, or with strides that are not known");
    // Several results of one call, or a constant, must not end up sharing a buffer.
    for (graph::Tensor &part : parts) part = builder.copy(part);
    ++computations;
  }
  if (autograd && !layout.signature.needsGradient && hasGradients(builder.dtype(tensor))) {
    tensor = builder.customGradient(tensor, builder.constant(builder.dtype(tensor), 0));
    hasDetachedView |= expected.isView;
  }
  known.push_back(
      {{Operand::Register, static_cast<uint32_t>(expected.target)}, parts, &step, &expected});
}

void RegionBuilder::addOutput(uint32_t target, const Parts &parts, const Layout &layout) {
  if (parts.size() == 1)
    builder.output(parts[0], layout.strideShape());
  else
    builder.pairOutput(parts[0], parts[1], layout.strideShape());
  region.outputs.push_back({target, layout, makerOf(layout)});
}

void RegionBuilder::addOutputs() {
  llvm::DenseSet<uint32_t> needed;
  for (const Known &entry : llvm::reverse(known)) {
    const uint32_t index = entry.operand.index;
    if (!entry.maker) continue;
    if (segment.lastUse[index] < region.end && !needed.contains(index)) {
      // Its warnings are due even if it is unused, or used for its shape alone.
      if (region.framework->errorVariable)
        for (const graph::Tensor part : entry.parts) builder.keep(part);
    } else if (!entry.result->isView) {
      addOutput(index, entry.parts, *entry.result->layout);
    } else if (region.views.empty() || region.views.back() != entry.maker) {
      region.views.push_back(entry.maker);
      forEachRegister(*entry.maker, [&](uint32_t argument) { needed.insert(argument); });
    }
  }
  std::ranges::reverse(region.views);
}

std::optional<graph::Graph> RegionBuilder::close() {
  if (computations == 0) return std::nullopt;
  const size_t keptByBuilder = builder.mark().kept;
  addOutputs();
  graph::Graph graph = builder.finish();
  keepOnlyUnused(graph, keptByBuilder);
  region.isExact = region.isExact && !settings.narrowsFloats && keepsSigns(graph, stepsKeepingNan);
  return graph;
}

llvm::SmallVector<size_t> RegionBuilder::untouchedZeros() const {
  llvm::SmallVector<size_t> makers;
  if (region.framework->exchangeTable) return makers;
  auto isMostlyZeros = [&](graph::Tensor part) { return builder.isMostlyZeros(part); };
  for (const Known &entry : known) {
    if (!entry.maker || entry.result->isView || !llvm::all_of(entry.parts, isMostlyZeros)) continue;
    auto isIt = [&](const Region::Output &output) { return output.target == entry.operand.index; };
    if (builder.wasMerged(entry.parts.front()) || llvm::any_of(region.outputs, isIt))
      makers.push_back(entry.maker - segment.steps.data());
  }
  return makers;
}

graph::Graph RegionBuilder::closeWithViews() {
  addOutputs();
  for (const Known &entry : known) {
    if (!entry.maker || !entry.result->isView || segment.lastUse[entry.operand.index] < region.end)
      continue;
    Layout layout = withRowMajorStrides(entry.result->layout->bound());
    layout.signature.readOnly = false;
    addOutput(entry.operand.index, entry.parts, layout);
  }
  return builder.finish();
}

Region RegionBuilder::compile(graph::Graph graph) {
  if (settings.narrowsFloats) graph::narrowFloats(graph);
  if (!region.cudaDevice) graph::guardRounding(graph);
  findSuspects(graph, region);
  region.leads = findLeads(graph, *region.framework, segment);
  region.code = region.cudaDevice
                    ? compileForCuda(std::move(graph), mostKernelsInRegion)
                    : graph::compile(std::move(graph),
                                     {.floatTraps = region.framework->errorVariable != nullptr,
                                      .maxKernels = mostKernelsInRegion});
  llvm::append_range(region.conditions, builder.assumptions().conditions());
  for (auto [index, input] : llvm::enumerate(region.inputs))
    input.written = region.code->writesInput(index);
  region.writes = !region.draws.empty() ||
                  llvm::any_of(region.inputs, [](const auto &input) { return input.written; });
  if (segment.hints.empty()) region.fixedWork = region.code->work({});

  // Only registers that this path fills need releasing, which is few of a long region's.
  for (const Step &step : stepsOf(region, segment))
    for (uint32_t index : step.releases) {
      const Known *entry = find({Operand::Register, index});
      if (!entry || !entry->maker || !region.views.empty()) region.releases.push_back(index);
    }
  return std::move(region);
}

} // namespace sot
