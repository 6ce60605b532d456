#include "opcode/native/verification.h"

#include "graph/autodiff/differentiate.h"
#include "graph/ops/library_op.h"
#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/lowering.h"
#include "opcode/segment/to_python.h"

#include <llvm/ADT/ScopeExit.h>

namespace sot {

/// What a region keeps once it has been verified.
struct Verification {
  /// Before any pass, so that each node still belongs to one step.
  graph::Graph graph;
  /// It disagreed, or could not be compared, and the user has been told.
  bool reported = false;
};

namespace {

constexpr const char *trialName = "sot.trial";

struct Trial {
  const Segment &segment;
  Region &region;
  const Registers &registers;
};

RegionBuilder lowerAgain(const Segment &segment, const Region &region, size_t end) {
  RegionBuilder builder(segment, region.begin,
                        region.backward ? autogradOf(*region.framework) : nullptr);
  while (builder.end() < end)
    if (!builder.absorb()) throw std::runtime_error("a step can no longer be lowered");
  return builder;
}

/// The steps of the region before `end`. Their backward pass recomputes all that it needs.
Region compilePrefix(const Trial &trial, size_t end) {
  RegionBuilder builder = lowerAgain(trial.segment, trial.region, end);
  const graph::Graph forward = builder.closeWithViews();
  Region prefix = builder.compile(forward);
  if (!trial.region.backward || prefix.outputs.empty()) return prefix;

  // Inputs are numbered by their first use, so those of a prefix keep their positions.
  std::vector<unsigned> edges;
  for (const Region::Output &gradient : trial.region.backward->gradients)
    if (gradient.target < prefix.inputs.size()) edges.push_back(gradient.target);
  prefix.backward = std::make_shared<Backward>(trial.segment, prefix);
  Backward &backward = *prefix.backward;
  backward.node = trial.region.backward->node;
  backward.differentiate(forward, edges, edges);
  for (auto [position, isRead] :
       llvm::enumerate(graph::readInputs(backward.graph, prefix.inputs.size())))
    if (isRead) backward.saved.push_back(position);
  backward.compile(backward.graph);
  return prefix;
}

/// How far a step's result may be from the framework's by rounding alone.
struct Rounding {
  int64_t operations = 0, terms = 1;
  bool transcendental = false;
};

std::vector<Rounding> roundingOfSteps(const Trial &trial, const graph::Graph &graph) {
  std::vector<Rounding> steps(trial.region.end);
  for (const graph::Node &node : graph.nodes) {
    const graph::Rounding rounding = graph::roundingOf(graph, node);
    if (rounding.operations == 0 || node.origin.number >= steps.size()) continue;
    Rounding &step = steps[node.origin.number];
    step.operations += rounding.operations;
    step.terms = std::max(step.terms, rounding.terms.evaluate(trial.registers.symbols).value_or(1));
    step.transcendental |= rounding.isTranscendental;
  }
  return steps;
}

/// Gives the report of a disagreement, or None. `BoundCall` documents the fields of a call.
Object compareInPython(Trial trial, const graph::Graph &graph) {
  const Region &region = trial.region;
  const std::vector<Rounding> rounding = roundingOfSteps(trial, graph);
  const Object steps = snapshotOf(stepsOf(region, trial.segment)), scalars = own(PyDict_New());
  OwnedList calls;
  for (auto [offset, step] : llvm::enumerate(stepsOf(region, trial.segment))) {
    if (step.kind != Step::Tensor) continue;
    const size_t position = region.begin + offset;
    forEachRegister(step, [&](uint32_t index) {
      if (!trial.segment.layouts[index])
        storeDictItem(scalars, integer(index), trial.registers.values[index]);
    });
    // A stored tensor leaves its register early, but is still among the region's results.
    auto isDead = [&](uint32_t index) { return trial.segment.lastUse[index] <= position; };
    const auto [operations, terms, transcendental] = rounding[position];
    calls.add(makeTuple({itemsOf(steps)[offset], integer(static_cast<int64_t>(position) + 1),
                         tupleOf(llvm::make_filter_range(step.releases, isDead), integer),
                         integer(operations), integer(terms), boolean(transcendental)}));
  }
  const Object inputs = own(PyDict_New());
  for (const Region::Input &input : region.inputs)
    storeDictItem(inputs, integer(input.operand.index), peek(input.operand, trial.registers));

  const Object capsule = own(PyCapsule_New(&trial, trialName, nullptr));
  // A traceback may keep the capsule for longer than the trial lives.
  auto disown = llvm::make_scope_exit([&] { PyCapsule_SetName(capsule, nullptr); });
  return callObject(SOT_IMPORT("sot._verify", "examine"),
                    {{capsule.get(), makeList(calls).get(), inputs.get(), scalars.get(),
                      tupleOf(trial.registers.symbols, integer).get()}});
}

void verifyOrThrow(const Segment &segment, Region &region, Registers registers) {
  if ((region.backward && !mayAttach(*region.backward)) || !prepareRegion(region, registers))
    return;
  if (!region.verification) region.verification = std::make_shared<Verification>();
  Verification &state = *region.verification;
  if (state.graph.nodes.empty()) {
    graph::Graph graph = lowerAgain(segment, region, region.end).closeWithViews();
    // Lowerings let other threads run, and one of those may be reading its own graph by now.
    if (state.graph.nodes.empty()) state.graph = std::move(graph);
  }
  const Object report = compareInPython({segment, region, registers}, state.graph);
  if (report == Py_None) return;
  state.reported = true;
  callObject(SOT_IMPORT("sot._verify", "warn"), {{report.get()}});
}

/// The run, the saved tensors, and the register of each gradient that `runBackward` will give.
Object backwardForTrial(const Region &region, const Registers &registers,
                        const Computed &computed) {
  if (!region.backward) return none();
  const ObjectList inputs = computed.inputsOf(region, registers);
  ObjectList saved;
  ObjectList tensors = inputs;
  for (const Region::Output &output : region.outputs)
    tensors.push_back(registers.values[output.target]);
  tensors.push_back(computed.workspace);
  tensors.append(inputs);
  for (const unsigned position : region.backward->saved) saved.push_back(tensors[position]);
  llvm::SmallVector<uint32_t, 8> edges;
  for (const Region::Output &gradient : region.backward->gradients)
    edges.push_back(region.inputs[gradient.target].operand.index);
  return makeTuple({makeRun(region.backward, registers.symbols, computed.scalars), makeTuple(saved),
                    tupleOf(edges, integer)});
}

} // namespace

bool verifyRegion(const Segment &segment, Region &region, const Registers &registers) {
  if (region.cudaDevice) return true;
  if (!region.draws.empty() || (region.verification && region.verification->reported)) return true;
  Unobserved unobserved;
  try {
    verifyOrThrow(segment, region, registers);
  } catch (const PythonError &) {
    return false;
  } catch (const std::exception &fault) {
    reportFault(fault.what());
  }
  return true;
}

Object runTrial(PyObject *trial, size_t end, PyObject *inputs) {
  const auto *state = static_cast<const Trial *>(PyCapsule_GetPointer(trial, trialName));
  if (!state) throw PythonError{};
  std::optional<Region> prefix;
  Region &region = end == 0 ? state->region : prefix.emplace(compilePrefix(*state, end));
  Registers registers = state->registers;
  for (const Region::Input &input : region.inputs)
    registers.values[input.operand.index] =
        own(PyObject_GetItem(inputs, integer(input.operand.index)));
  Computed computed;
  if (!runRegionCode(region, registers, computed)) return none();
  const Object outputs = own(PyDict_New());
  for (const Region::Output &output : region.outputs) {
    output.maker.settle(registers.values[output.target]);
    storeDictItem(outputs, integer(output.target), registers.values[output.target]);
  }
  return makeTuple({outputs, backwardForTrial(region, registers, computed)});
}

Object tensorMemory(PyObject *tensor) {
  const Framework *framework = frameworkOf(tensor);
  TensorView view;
  if (!framework || !readTensor(*framework, tensor, view))
    throw std::invalid_argument("expected a tensor with a plain layout");
  return makeTuple({own(PyLong_FromVoidPtr(view.data)), string(view.signature.typeName()),
                    tupleOf(view.sizes, integer), tupleOf(view.strides, integer)});
}

} // namespace sot
