#include "opcode/record/tensors.h"

#include <llvm/ADT/Hashing.h>

#include <numeric>

namespace sot {

namespace {

Layout blankLayout(PyObject *tensor, const TensorView &view) {
  return {frameworkOf(tensor), Py_TYPE(tensor), view.signature};
}

/// Whether a result's axis lies where the first argument has a symbol, as after a convolution. Its
/// size then equals a constant, such as the width of the filter, only by chance.
bool followsSymbol(const SizeEvidence &evidence, const TensorView &view, size_t axis) {
  if (evidence.isView || evidence.layouts.empty()) return false;
  const auto &sizes = evidence.layouts.front()->sizes;
  return sizes.size() == view.sizes.size() && !sizes[axis].value.isConstant();
}

bool hasSymbols(const SizeEvidence &evidence) {
  return llvm::any_of(evidence.layouts, [](const Layout *layout) { return !layout->isStatic(); }) ||
         llvm::any_of(evidence.integers,
                      [](const graph::Dim &value) { return !value.isConstant(); });
}

} // namespace

const KnownTensor *Tensors::findMade(PyObject *tensor) const {
  auto found = made.find(tensor);
  return found == made.end() ? nullptr : &found->second;
}

void Tensors::markWritten(PyObject *tensor) {
  (heap.find(tensor) ? inputs : made)[tensor].written = true;
}

llvm::DenseMap<uint32_t, PyObject *> Tensors::addresses() const {
  llvm::DenseMap<uint32_t, PyObject *> found;
  for (const auto *known : {&inputs, &made})
    for (const auto &[address, tensor] : *known) found[tensor.operand.index] = address;
  return found;
}

void Tensors::guardModes(llvm::ArrayRef<PyObject *> modes) {
  for (PyObject *mode : modes) {
    if (llvm::is_contained(guardedModes, mode)) continue;
    guardedModes.push_back(mode);
    const Objects call = itemsOf(mode);
    Operands arguments;
    for (PyObject *argument : call.drop_front()) arguments.push_back(trace.constant(argument));
    const Object value = callObject(call.front(), {call.drop_front()});
    trace.addGuard(trace.call(call.front(), std::move(arguments), nullptr,
                              trace.expect(ValueCheck::Equal, value)));
  }
}

void Tensors::guardModesOf(const Layout &layout) {
  if (layout.signature.needsGradient) guardModes(layout.framework->gradientModes);
  if (layout.signature.cudaDevice()) guardModes(layout.framework->cudaModes);
  if (layout.sizes.size() >= 2) guardModes(layout.framework->matrixModes);
}

Extent Tensors::inputSize(int64_t size, bool changes) {
  if (!changes || size < 2) return {size};
  auto [entry, isNew] = sizeSymbols.try_emplace(size);
  if (isNew) entry->second = trace.newSymbol(size, Phase::Guards);
  return {entry->second, isNew};
}

void Tensors::deriveStrides(Layout &layout, const TensorView &view,
                            llvm::function_ref<Extent(size_t, int64_t)> other) {
  llvm::SmallVector<size_t, 6> axes(view.sizes.size());
  std::iota(axes.begin(), axes.end(), 0);
  llvm::sort(axes, [&](size_t a, size_t b) {
    return std::pair(std::abs(view.strides[a]), b) < std::pair(std::abs(view.strides[b]), a);
  });
  layout.strides.resize(axes.size());
  graph::Shape candidates{0, 1};
  for (size_t axis : axes) {
    const int64_t stride = view.strides[axis];
    auto match = llvm::find_if(candidates, [&](const graph::Dim &candidate) {
      return trace.hint(candidate) == std::abs(stride);
    });
    Extent &extent = layout.strides[axis];
    extent =
        match == candidates.end() ? other(axis, stride) : Extent{stride < 0 ? -*match : *match};
    const graph::Dim magnitude = stride < 0 ? -extent.value : extent.value;
    candidates.append({magnitude, magnitude * layout.sizes[axis].value});
  }
  if (!layout.isStatic()) layout.nesting = view.nesting();
}

std::optional<KnownTensor> Tensors::use(PyObject *tensor) {
  const Tracked *tracked = heap.find(tensor);
  // The exit after a draw is also taken if its sizes are unexpected, so nothing before it may use
  // them.
  if (!tracked && trace.needsExit())
    trace.abortReason = {Category::EscapingObject,
                         "a drawn or written tensor is used while C code waits"};
  if (!tracked) return findMade(tensor) ? std::optional(*findMade(tensor)) : std::nullopt;
  // Another thread's new tensor may have the address of an input that has died.
  if (auto found = inputs.find(tensor);
      found != inputs.end() && found->second.operand == tracked->operand)
    return found->second;

  TensorView view;
  if (!readTensor(*frameworkOf(tensor), tensor, view)) return std::nullopt;
  auto changes = [&](const char *field, size_t axis, int64_t value) {
    return trace.varies(llvm::hash_combine(tracked->place, view.sizes.size(), *field, axis),
                        value) &&
           trace.allowsSymbols;
  };
  Layout layout = blankLayout(tensor, view);
  const uint64_t axes = declared.lookup(tensor);
  for (auto [axis, size] : llvm::enumerate(view.sizes))
    layout.sizes.push_back(
        inputSize(size, changes("length", axis, size) || (axis < 64 && axes >> axis & 1)));
  deriveStrides(layout, view, [&](size_t axis, int64_t stride) {
    return changes("stride", axis, stride) || axes != 0
               ? Extent{trace.newSymbol(stride, Phase::Guards), true}
               : Extent{stride};
  });

  const Layout *stored = trace.pool().store(std::move(layout));
  trace.addGuard(
      {.holder = tracked->operand, .expected = {.kind = ValueCheck::Tensor, .layout = stored}});
  trace.setLayout(tracked->operand, stored);
  guardModesOf(*stored);
  return inputs[tensor] = {tracked->operand, stored};
}

/// A wrong guess costs a second recording and a symbol only a little speed, so doubt gives nothing.
std::optional<graph::Dim> Tensors::guessSize(int64_t size, bool changes,
                                             const SizeEvidence &evidence) const {
  graph::Shape symbolic;
  bool constant = false;
  auto consider = [&](const graph::Dim &candidate) {
    if (trace.hint(candidate) != size) return;
    if (candidate.isConstant())
      constant = true;
    else if (!llvm::is_contained(symbolic, candidate))
      symbolic.push_back(candidate);
  };
  for (const Layout *layout : evidence.layouts)
    for (const Extent &extent : layout->sizes) consider(extent.value);
  llvm::for_each(evidence.integers, consider);
  if (symbolic.size() == 1 && (changes || !constant)) return symbolic.front();
  if (symbolic.empty() && constant && !changes) return size;
  return std::nullopt;
}

void Tensors::guessSizes(Layout &layout, const TensorView &view, const SizeEvidence &evidence) {
  const bool fixed = !evidence.loose && !hasSymbols(evidence);
  llvm::SmallVector<size_t, 6> unknown;
  for (auto [axis, size] : llvm::enumerate(view.sizes)) {
    const bool changes = trace.varies(llvm::hash_combine(evidence.point, axis), size);
    std::optional<graph::Dim> guess;
    const bool isCount = axis == 0 && evidence.isSelection;
    if ((fixed && !isCount) || size < 2)
      guess = size;
    else if (!evidence.loose && !isCount)
      guess = guessSize(size, changes || followsSymbol(evidence, view, axis), evidence);
    if (!guess) unknown.push_back(axis);
    layout.sizes.push_back({guess.value_or(1)});
  }
  // A reshape leaves one size to be inferred from the number of elements.
  if (unknown.size() == 1 && !evidence.loose && evidence.isView) {
    std::optional<graph::Dim> rest =
        graph::exactQuotient(graph::elementCount(evidence.layouts.front()->shape()),
                             graph::elementCount(layout.shape()));
    if (rest && trace.hint(*rest) == view.sizes[unknown.front()])
      layout.sizes[unknown.pop_back_val()] = {*rest};
  }
  for (size_t axis : unknown)
    layout.sizes[axis] = {trace.newSymbol(view.sizes[axis], Phase::Program), true};

  deriveStrides(layout, view, [&](size_t, int64_t stride) {
    if (fixed) return Extent{stride};
    // A view mostly keeps its base's strides. Those that a step binds may never get a value.
    for (const Extent &base : evidence.isView && !evidence.loose
                                  ? llvm::ArrayRef(evidence.layouts.front()->strides)
                                  : llvm::ArrayRef<Extent>())
      if (trace.hint(base.value) == stride && trace.phaseOf(base.value) == Phase::Guards)
        return Extent{base.value};
    return Extent{trace.newSymbol(stride, Phase::Program), true};
  });
}

ValueCheck Tensors::add(PyObject *tensor, const TensorView &view, int64_t origin,
                        const SizeEvidence &evidence) {
  Layout layout = blankLayout(tensor, view);
  guessSizes(layout, view, evidence);
  const Layout *stored = trace.pool().store(std::move(layout));
  const Operand operand = trace.newRegister(Phase::Program);
  trace.setLayout(operand, stored);
  guardModesOf(*stored);
  if (evidence.layouts.empty()) guardModes(stored->framework->constructorModes);
  made[tensor] = {operand, stored, origin};
  return {.kind = ValueCheck::Tensor,
          .isView = evidence.isView,
          .target = static_cast<int>(operand.index),
          .layout = stored};
}

} // namespace sot
