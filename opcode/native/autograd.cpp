#include "opcode/native/autograd.h"

#include "graph/autodiff/differentiate.h"
#include "graph/passes/passes.h"
#include "graph/runtime/transpose.h"
#include "opcode/cpython/hook.h"
#include "opcode/native/cuda.h"
#include "opcode/native/launch.h"
#include "opcode/native/strides.h"
#include "opcode/segment/to_python.h"

#include <map>

namespace sot {

namespace {

constexpr const char *runName = "sot.run";

struct Run {
  std::shared_ptr<Backward> backward;
  llvm::SmallVector<int64_t, 8> symbols;
  llvm::SmallVector<double, 4> scalars;
};

Run &runOf(PyObject *capsule) {
  auto *run = static_cast<Run *>(PyCapsule_GetPointer(capsule, runName));
  if (!run) throw PythonError{};
  return *run;
}

std::map<const Framework *, Autograd> &registry() {
  static std::map<const Framework *, Autograd> instance;
  return instance;
}

Operand copyInto(ConstantPool &pool, Operand operand) {
  pool.keep(operand.object);
  if (operand.size) operand.size = pool.store(*operand.size);
  if (operand.items) {
    Operands items;
    for (const Operand &item : *operand.items) items.push_back(copyInto(pool, item));
    operand.items = pool.store(std::move(items));
  }
  return operand;
}

void storeLeaves(PyObject *result, llvm::ArrayRef<int> &targets, Registers &registers) {
  if (PyTuple_Check(result) || PyList_Check(result)) {
    for (PyObject *item : itemsOf(result)) storeLeaves(item, targets, registers);
  } else if (!targets.empty()) {
    if (targets.front() >= 0) registers.values[targets.front()] = share(result);
    targets = targets.drop_front();
  }
}

Object extentTuple(llvm::ArrayRef<Extent> extents, const Run &run) {
  return tupleOf(extents, [&](const Extent &extent) {
    return integer(extent.value.evaluate(run.symbols).value());
  });
}

/// Copies a matrix that has the sizes of `layout` but lies across it, which the frameworks do
/// several times as slowly.
bool transposeInto(void *data, const Layout &layout, const TensorView &source) {
  if (source.sizes.size() != 2 || source.signature.nativeType() != layout.signature.nativeType())
    return false;
  if (source.signature.cudaDevice() || layout.signature.cudaDevice()) return false;
  const size_t across = layout.strides[1].value == 1 ? 1 : 0, down = 1 - across;
  if (layout.strides[across].value != 1 || source.strides[down] != 1) return false;
  graph::transposeMatrix(data, source.data, source.strides[across], source.sizes[down],
                         source.sizes[across], source.signature.bits / 8);
  return true;
}

/// The data of a gradient in the layout of its tensor. One that lies otherwise, such as the
/// broadcast that comes from a sum, is copied into `holder`. Null if it is not a plain tensor.
void *readSeed(Run &run, Region::Output &output, PyObject *seed, Object &holder) {
  const Layout &layout = output.layout;
  TensorView view;
  if (!Py_IS_TYPE(seed, layout.type) || !readTensor(*layout.framework, seed, view)) return nullptr;
  if (layout.acceptsStorage(seed, view, run.symbols)) return view.data;
  void *data = nullptr;
  holder = makeOutput(output, run.symbols, data);
  if (!holder) return nullptr;
  auto hasSize = [&](const Extent &size, int64_t actual) {
    return size.value.evaluate(run.symbols) == actual;
  };
  if (!std::ranges::equal(layout.sizes, view.sizes, hasSize) || !transposeInto(data, layout, view))
    callObject(attribute(run.backward->node, SOT_NAME("copy")), {{holder.get(), seed}});
  return data;
}

void addSavedValues(const Backward &backward, char *workspace, llvm::ArrayRef<int64_t> symbols,
                    llvm::SmallVectorImpl<void *> &addresses) {
  for (const graph::Dim &offset : backward.offsets)
    addresses.push_back(workspace + offset.evaluate(symbols).value());
}

/// Fills in what the code reads of the saved tensors. False if one has changed its layout.
bool readSaved(Run &run, Objects saved, llvm::SmallVectorImpl<void *> &arguments) {
  const Backward &backward = *run.backward;
  const size_t inputs = backward.inputs.size(), outputs = backward.outputs.size();
  const size_t workspace = inputs + outputs, firstOutput = workspace + backward.reread.size();
  TensorView view;
  auto read = [&](size_t argument, const Layout &layout, PyObject *tensor) {
    if (!backward.reads[argument]) return true;
    if (!layout.acceptsStorage(tensor, view, run.symbols)) return false;
    arguments[argument] = view.data;
    return true;
  };
  for (auto [position, tensor] : llvm::zip(backward.saved, saved)) {
    if (position == workspace) {
      if (!backward.workspace.value().layout.acceptsStorage(tensor, view, run.symbols))
        return false;
      addSavedValues(backward, view.data, run.symbols, arguments);
    } else if (position >= inputs && position < workspace) {
      const size_t output = position - inputs;
      if (!read(firstOutput + output, backward.outputs[output].layout, tensor)) return false;
    } else {
      const Layout &layout = backward.inputs[position % (workspace + 1)].layout;
      const size_t slot = llvm::find(backward.reread, position) - backward.reread.begin();
      if ((position < inputs && !read(position, layout, tensor)) ||
          (slot < backward.reread.size() && !read(workspace + slot, layout, tensor)))
        return false;
    }
  }
  return true;
}

graph::Graph gradientOf(const Backward &backward, graph::Graph forward,
                        const graph::Rereads &rereads) {
  std::vector<graph::Wanted> wanted;
  for (const Region::Output &gradient : backward.gradients)
    wanted.push_back({gradient.target, gradient.layout.strideShape()});
  forward.stores.clear();
  return graph::differentiate(std::move(forward), backward.inputs.size(), wanted, rereads);
}

std::shared_ptr<Backward> differentiateAgain(const Backward &lower) {
  auto higher = std::make_shared<Backward>();
  higher->node = lower.node;
  higher->inputs = lower.inputs;
  for (const Region::Output &seed : lower.outputs) {
    higher->inputs.push_back({{}, seed.layout});
    higher->inputs.back().layout.signature.needsGradient = true;
  }
  higher->outputs = lower.gradients;
  std::vector<unsigned> edges;
  for (auto [position, isRead] :
       llvm::enumerate(graph::readInputs(lower.graph, higher->inputs.size()))) {
    if (!isRead) continue;
    higher->saved.push_back(position);
    if (higher->inputs[position].layout.signature.needsGradient) edges.push_back(position);
  }
  higher->differentiate(lower.graph, edges, edges);
  higher->compile(higher->graph);
  return higher;
}

} // namespace

void registerAutograd(const Framework &framework, PyObject *description) {
  const Object autograd = attribute(description, SOT_NAME("autograd"));
  if (autograd == Py_None) return;
  registry()[&framework] = {attribute(autograd, SOT_NAME("lowering")).release(),
                            attribute(autograd, SOT_NAME("observe")).release(),
                            attribute(autograd, SOT_NAME("private_tensors")).release()};
}

const Autograd *autogradOf(const Framework &framework) {
  const auto found = registry().find(&framework);
  return found == registry().end() ? nullptr : &found->second;
}

Backward::Backward(const Segment &segment, const Region &region)
    : registerCount(segment.layouts.size()), inputs(region.inputs), scalars(region.scalars) {
  for (const Region::Output &output : region.outputs)
    outputs.push_back({output.target, output.layout.bound(), output.maker});
  // What the other steps give is in a run's symbols and scalars.
  for (const Step &step : stepsOf(region, segment)) {
    if (step.kind != Step::Tensor) continue;
    Call &call = calls.emplace_back(Call{pool.keep(step.callable), pool.keep(step.names),
                                         static_cast<uint32_t>(&step - segment.steps.data())});
    // Running the calls again must not draw again, so they get the masks as inputs.
    for (const Region::Draw &draw : region.draws) {
      if (draw.step != call.origin) continue;
      call.callable = pool.keep(attribute(draw.source, SOT_NAME("apply")));
      inputs[draw.mask.target].operand = {Operand::Register,
                                          static_cast<uint32_t>(registerCount++)};
      call.arguments.push_back(inputs[draw.mask.target].operand);
    }
    for (const Operand &argument : step.arguments)
      call.arguments.push_back(copyInto(pool, argument));
    step.result.forEachLeaf([&](const ValueCheck &leaf) { call.targets.push_back(leaf.target); });
  }
}

void Backward::differentiate(const graph::Graph &forward, llvm::ArrayRef<unsigned> edges,
                             llvm::ArrayRef<unsigned> contiguous) {
  const graph::Assumptions sizes(forward.hints);
  for (const unsigned index : edges) {
    Layout layout = inputs[index].layout;
    layout.type = outputs.front().layout.type;
    if (llvm::is_contained(contiguous, index) || !isDense(layout, sizes))
      layout = withRowMajorStrides(layout);
    gradients.push_back({index, layout, makerOf(layout)});
  }
  graph = gradientOf(*this, forward, graph::Rereads());
}

graph::Graph Backward::withRereads(const graph::Graph &forward,
                                   const graph::Rereads &byCall) const {
  return byCall.empty() ? graph : gradientOf(*this, forward, byCall);
}

void Backward::compile(graph::Graph program) {
  reads = graph::readInputs(program, inputs.size() + 2 * outputs.size() + reread.size());
  if (settings.narrowsFloats) graph::narrowFloats(program);
  const bool isStatic = program.hints.empty();
  code = cudaDevice() ? compileForCuda(std::move(program)) : graph::compile(std::move(program), {});
  if (isStatic) fixedWork = code->work({});
}

Object makeRun(std::shared_ptr<Backward> backward, llvm::ArrayRef<int64_t> symbols,
               llvm::ArrayRef<double> scalars) {
  auto run = std::make_unique<Run>(std::move(backward), llvm::to_vector<8>(symbols),
                                   llvm::to_vector<4>(scalars));
  Object capsule = own(PyCapsule_New(run.get(), runName, [](PyObject *self) {
    delete static_cast<Run *>(PyCapsule_GetPointer(self, runName));
  }));
  std::ignore = run.release();
  return capsule;
}

bool mayAttach(const Backward &backward) {
  Unobserved unobserved;
  return own(PyObject_CallMethodNoArgs(backward.node, SOT_NAME("may_attach"))) == Py_True;
}

Object makeWorkspace(Backward &backward, llvm::ArrayRef<int64_t> symbols,
                     llvm::SmallVectorImpl<void *> &addresses) {
  if (!backward.workspace) return none();
  void *data = nullptr;
  Object workspace = makeOutput(*backward.workspace, symbols, data);
  if (workspace) addSavedValues(backward, static_cast<char *>(data), symbols, addresses);
  return workspace;
}

void attachBackward(const Region &region, Registers &registers, const Computed &computed) {
  const ObjectList inputs = computed.inputsOf(region, registers);
  ObjectList outputs;
  for (const Region::Output &output : region.outputs)
    outputs.push_back(registers.values[output.target]);
  Unobserved unobserved;
  const Object run = makeRun(region.backward, registers.symbols, computed.scalars);
  const Object attached = callObject(
      attribute(region.backward->node, SOT_NAME("attach")),
      {{run.get(), makeTuple(inputs).get(), makeTuple(outputs).get(), computed.workspace.get()}});
  for (auto [output, tensor] : llvm::zip(region.outputs, itemsOf(attached)))
    registers.values[output.target] = share(tensor);
}

Object inputLayouts(PyObject *run) {
  const Run &state = runOf(run);
  OwnedList layouts;
  for (const Region::Input &input : state.backward->inputs) {
    const Layout &layout = input.layout;
    const std::optional<int> device = layout.signature.cudaDevice();
    layouts.add(
        makeTuple({string(layout.signature.typeName()), extentTuple(layout.sizes, state),
                   extentTuple(layout.strides, state), boolean(layout.signature.needsGradient),
                   device ? integer(*device) : none()}));
  }
  return makeList(layouts);
}

Object runSteps(PyObject *run, Objects inputs, PyObject *observer) {
  const Run &state = runOf(run);
  const Backward &backward = *state.backward;
  Registers registers{.symbols = state.symbols};
  registers.values.resize(backward.registerCount);
  for (auto [input, tensor] : llvm::zip(backward.inputs, inputs))
    registers.values[input.operand.index] = share(tensor);
  for (auto [operand, value] : llvm::zip(backward.scalars, state.scalars))
    registers.values[operand.index] = own(PyFloat_FromDouble(value));
  for (const Backward::Call &call : backward.calls) {
    const Object result = tryCallWith(call.callable, call.arguments, call.names, registers);
    if (!result) throw PythonError{};
    if (observer != Py_None) {
      const Object arguments = tupleOf(
          call.arguments, [&](const Operand &argument) { return evaluate(argument, registers); });
      callObject(observer, {{arguments.get(), result.get()}});
    }
    llvm::ArrayRef<int> targets = call.targets;
    storeLeaves(result, targets, registers);
  }
  ObjectList outputs;
  for (const Region::Output &output : backward.outputs)
    outputs.push_back(registers.values[output.target]);
  return makeTuple(outputs);
}

Object runBackward(PyObject *run, Objects saved, Objects seeds) {
  Run &state = runOf(run);
  Backward &backward = *state.backward;
  llvm::SmallVector<void *, 8> inputs(backward.inputs.size()), outputs;
  llvm::SmallVector<Object, 2> copies;
  for (auto [output, seed] : llvm::zip(backward.outputs, seeds)) {
    inputs.push_back(readSeed(state, output, seed, copies.emplace_back()));
    if (!inputs.back()) return none();
  }
  inputs.resize(inputs.size() + backward.reread.size() + backward.outputs.size());
  if (!readSaved(state, saved, inputs)) return none();
  OwnedList gradients;
  for (Region::Output &gradient : backward.gradients) {
    gradients.add(makeOutput(gradient, state.symbols, outputs.emplace_back()));
    if (!gradients[gradients.size() - 1]) return none();
  }
  graph::Arguments arguments{inputs, outputs, state.scalars, state.symbols};
  const Framework &framework = *backward.outputs.front().layout.framework;
  if (const std::optional<int> device = backward.cudaDevice()) {
    const CudaRun onCuda(framework, *backward.code, *device, state.symbols);
    return onCuda.enqueue(arguments) ? none() : makeTuple(gradients);
  }
  return launch(framework, *backward.code, backward.fixedWork, arguments) ? makeTuple(gradients)
                                                                          : none();
}

Object differentiateRun(PyObject *run) {
  const Run &state = runOf(run);
  std::shared_ptr<Backward> &higher = state.backward->higher;
  if (!higher) higher = differentiateAgain(*state.backward);
  OwnedList edges;
  for (const Region::Output &gradient : higher->gradients) edges.add(integer(gradient.target));
  return makeTuple({makeRun(higher, state.symbols, state.scalars), makeList(edges),
                    listOf(higher->saved, integer)});
}

} // namespace sot
