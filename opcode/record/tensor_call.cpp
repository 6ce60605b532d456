#include "opcode/record/tensor_call.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/cpython/operators.h"
#include "opcode/cpython/settings.h"

#include <fmt/format.h>
#include <llvm/ADT/Hashing.h>

namespace sot {

namespace {

bool isNative(const TensorView &view) {
  return (view.signature.nativeType() || view.signature.partType()) &&
         (settings.cudaKernels || !view.signature.cudaDevice()) &&
         !llvm::is_contained(view.sizes, 0);
}

bool recordsGradients(const Framework &framework) {
  return framework.getGradMode && callObject(framework.getGradMode) == Py_True;
}

/// False if a write changed a tensor's layout, as `out=` may.
bool keepsGuard(const KnownTensor &known, const TensorView &before, const TensorView &after) {
  return after.sizes == before.sizes && after.strides == before.strides &&
         after.signature.typeName() == before.signature.typeName() &&
         after.signature.cudaDevice() == before.signature.cudaDevice() &&
         // Any other input may be a view of it, whose guard would then be out of date.
         (known.origin >= 0 || after.signature.needsGradient == before.signature.needsGradient);
}

bool startsWithMask(PyObject *key) {
  if (PyTuple_CheckExact(key) && Py_SIZE(key) > 0) key = itemsOf(key)[0];
  TensorView view;
  return isTensor(key) && readTensor(*frameworkOf(key), key, view) &&
         view.signature.nativeType() == graph::DType::Bool;
}

void guardZero(Recorder &recorder, PyObject *value) {
  if (!recorder.scalars.find(value)) return;
  if (PyLong_CheckExact(value))
    recorder.scalars.apply(Operator::Equal, {value, Py_False});
  else if (PyFloat_CheckExact(value))
    recorder.hostCall(infoOf(Operator::Equal).function, {{value, Py_False}},
                      boolean(PyFloat_AS_DOUBLE(value) == 0));
}

} // namespace

std::optional<Reason> TensorCall::prepare() {
  auto name = [&] { return describeObject(callable); };
  const Framework &framework = *spec.framework;
  const std::string &permission = recorder.useFramework(framework);
  autocasts = permission == "autocast";
  isOnlyForCuda = permission == "cuda";
  native = autocasts || isOnlyForCuda || permission == "native";
  if (!native && permission != "framework") return Reason{Category::FrameworkMode, permission};

  auto runsInPython = [&] { return Reason{Category::UnknownCall, name() + " runs in Python"}; };
  if (spec.kind == CallKind::Break) return runsInPython();

  std::optional<Operands> recorded = recorder.operandsOf(arguments.values, summary);
  if (!recorded)
    return Reason{isTensor(summary.refused) ? Category::UnsupportedTensor : Category::UnknownObject,
                  fmt::format("{} is given {}", name(), describeObject(summary.refused))};
  operands = std::move(*recorded);

  if (spec.specialize) {
    // A spec may hang on whether a probability or a flag is zero, so that is guarded.
    if (!operatorOf(callable))
      for (PyObject *argument : arguments.values) guardZero(recorder, argument);
    Unobserved unobserved;
    Object specialized = Object::steal(tryCall(spec.specialize, arguments));
    if (!specialized && isInterruption()) throw PythonError{};
    PyErr_Clear();
    spec = specialized ? parseSpec(framework, specialized) : OpSpec{&framework, CallKind::Break};
  }
  if (spec.kind == CallKind::Break) return runsInPython();
  if (!isStep()) return std::nullopt;
  // A scope may switch these too, and a guard needs their values at the start.
  if (spec.kind == CallKind::State && PyType_Check(callable))
    recorder.tensors.guardModes(framework.gradientModes);

  for (const auto &[tensor, known] : summary.tensors) {
    if (!readTensor(*known.layout->framework, tensor, views.emplace_back()))
      return Reason{Category::UnsupportedTensor,
                    name() + " is given a tensor without a plain layout"};
    native &= known.layout->framework == &framework && isNative(views.back());
  }
  if (autocasts && native && spec.lower) recorder.useAutocast(framework);
  const size_t positional = arguments.positionalCount();
  for (PyObject *target : itemsOf(spec.writes))
    if (PyUnicode_Check(target))
      collectWritten(arguments.keyword(target));
    else if (size_t index = PyLong_AsSize_t(target); index < positional)
      collectWritten(arguments[index]);
  collectWritten(arguments.keyword(SOT_NAME("out")));
  return std::nullopt;
}

void TensorCall::collectWritten(PyObject *value) {
  if (!value) return;
  if (PyTuple_Check(value) || PyList_Check(value))
    for (PyObject *item : itemsOf(value)) collectWritten(item);
  for (auto [index, entry] : llvm::enumerate(summary.tensors))
    if (entry.first == value && !isScalarType(Py_TYPE(value))) written.push_back(index);
}

bool TensorCall::writesLiveIn() const {
  return llvm::any_of(written, [&](size_t index) {
    return recorder.trace.isVisibleAtExit(summary.tensors[index].second.origin);
  });
}

std::optional<Elision> TensorCall::elide() {
  for (const auto &[tensor, known] : summary.tensors) {
    if (known.origin < 0 || !isLargeTemporary(tensor)) continue;
    std::optional<Elision> elision = findElision(callable, arguments.values, tensor);
    if (elision) reused = tensor;
    return elision;
  }
  return std::nullopt;
}

Object TensorCall::commit(const Object &result, const Site &site) {
  if (spec.kind == CallKind::Shape || spec.kind == CallKind::Numel || spec.kind == CallKind::Layout)
    for (const auto &entry : summary.tensors) recorder.trace.noteMeasured(entry.second.operand);
  switch (spec.kind) {
  case CallKind::Shape:
  case CallKind::Numel: return commitSizes(result);
  case CallKind::Constant: return commitConstant(result);
  case CallKind::Layout:
    if (llvm::all_of(summary.tensors,
                     [](const auto &entry) { return entry.second.layout->isStatic(); }))
      return commitConstant(result);
    [[fallthrough]];
  case CallKind::Query: return recorder.query(callable, arguments, result);
  default: return commitStep(result, site);
  }
}

bool TensorCall::announceConstant(PyObject *value) {
  if (PyTuple_Check(value) || PyList_Check(value))
    return llvm::all_of(itemsOf(value), [&](PyObject *item) { return announceConstant(item); });
  if (!isScalarType(Py_TYPE(value))) return recorder.heap.isConstant(value);
  recorder.heap.guardIdentity(value);
  return true;
}

Object TensorCall::commitConstant(const Object &result) {
  // `torch.Size(sizes)` only moves its items, so their symbolic scalars stay what they are.
  const bool moves = PyType_Check(callable) && roleOf(asType(callable)) == TypeRole::Sequence &&
                     summary.tensors.empty();
  if (moves) return result;
  if (summary.hasSymbolic) {
    if (Object followed =
            summary.tensors.empty() ? recorder.hostCall(callable, arguments, result) : Object())
      return followed;
    for (PyObject *argument : arguments.values) recorder.heap.specializeInside(argument);
  }
  return announceConstant(result) ? result : Object();
}

Object TensorCall::commitSizes(const Object &result) {
  if (summary.tensors.size() != 1 || summary.tensors[0].first != arguments[0]) return {};
  const graph::Shape shape = summary.tensors[0].second.layout->shape();
  if (spec.kind == CallKind::Numel)
    return PyLong_CheckExact(result.get())
               ? recorder.scalars.symbolicInt(graph::elementCount(shape))
               : Object();
  if (PyLong_CheckExact(result.get())) {
    PyObject *axis = arguments.values.size() > 1 ? arguments[1] : Py_False;
    if (!PyLong_Check(axis)) return {};
    recorder.scalars.specialize(axis);
    const int64_t index = PyLong_AsLongLong(axis);
    return recorder.scalars.symbolicInt(shape[index < 0 ? index + std::ssize(shape) : index]);
  }
  if ((!PyTuple_Check(result.get()) && !PyList_Check(result.get())) ||
      itemsOf(result).size() != shape.size())
    return {};
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!size.isConstant())
      Py_SETREF(PySequence_Fast_ITEMS(result.get())[axis],
                recorder.scalars.symbolicInt(size).release());
  return result;
}

std::optional<ValueCheck> TensorCall::expectTensor(PyObject *tensor, SizeEvidence &evidence) {
  TensorView view;
  if (!readTensor(*frameworkOf(tensor), tensor, view)) return std::nullopt;
  Heap &heap = recorder.heap;
  if (isScalarType(Py_TYPE(tensor)) && view.signature.typeName() == "bool") {
    metSharedScalar = heap.find(tensor) || llvm::is_contained(heap.sharedResults, tensor);
    if (metSharedScalar) return std::nullopt;
    heap.sharedResults.push_back(tensor);
  }

  auto origin = static_cast<int64_t>(recorder.trace.stepCount());
  evidence.isView = false;
  for (const auto &[entry, argument] : llvm::zip(summary.tensors, views)) {
    if (entry.first == reused) continue;
    if (entry.first == tensor) {
      native &= isNative(view);
      return ValueCheck{.kind = ValueCheck::Identical, .operand = entry.second.operand};
    }
    // An empty result may be a view for other sizes.
    if (overlap(view, argument) || llvm::is_contained(view.sizes, 0)) {
      evidence.isView = true;
      origin = std::min(origin, entry.second.origin);
    }
  }
  if (heap.find(tensor)) return std::nullopt;
  native &= frameworkOf(tensor) == spec.framework && isNative(view);
  evidence.point = llvm::hash_combine(evidence.point);
  return recorder.tensors.add(tensor, view, origin, evidence);
}

std::optional<ValueCheck> TensorCall::expect(PyObject *value, SizeEvidence &evidence) {
  Trace &trace = recorder.trace;
  if (isTensor(value)) return expectTensor(value, evidence);
  if (spec.kind == CallKind::State && typeOf(value) == callable) {
    recorder.scopes.push_back({share(value), trace.newRegister(Phase::Program)});
    return trace.expect(ValueCheck::Type, callable, recorder.scopes.back().operand);
  }
  if (!PyTuple_Check(value) && !PyList_Check(value)) {
    if (!recorder.heap.isConstant(value)) return std::nullopt;
    return trace.expect(ValueCheck::Equal, value);
  }
  std::vector<ValueCheck> items;
  for (PyObject *item : itemsOf(value)) {
    std::optional<ValueCheck> expected = expect(item, evidence);
    if (!expected) return std::nullopt;
    items.push_back(*expected);
  }
  return ValueCheck{.kind = ValueCheck::Sequence,
                    .operand = trace.constant(typeOf(value)),
                    .items = trace.pool().store(std::move(items))};
}

Object TensorCall::loweringFor(const ValueCheck &expected) const {
  auto isComplex = [](const TensorView &view) { return view.signature.partType().has_value(); };
  bool hasComplex = summary.hasComplex || llvm::any_of(views, isComplex);
  bool hasCuda = llvm::any_of(
      views, [](const TensorView &view) { return view.signature.cudaDevice().has_value(); });
  expected.forEachLeaf([&](const ValueCheck &leaf) {
    hasComplex |= leaf.layout && leaf.layout->signature.partType();
    hasCuda |= leaf.layout && leaf.layout->signature.cudaDevice();
  });
  if (hasCuda || isOnlyForCuda) {
    if (!hasCuda || hasComplex || !spec.lower) return {};
    const Unobserved unobserved;
    const Object lower = callObject(spec.framework->cudaLowering, {{spec.lower.get()}});
    return lower == Py_None ? Object() : lower;
  }
  if (!hasComplex && !(autocasts && spec.lower)) return spec.lower;
  Unobserved unobserved;
  if (!hasComplex) return callObject(spec.framework->autocastLowering, {{spec.lower.get()}});
  if (!spec.framework->complexLowering) return {};
  const Object lower = callObject(spec.framework->complexLowering,
                                  {{callable, spec.lower ? spec.lower.get() : Py_None}});
  return lower == Py_None ? Object() : lower;
}

bool TensorCall::drawsNumber(PyObject *result, const Site &site) const {
  // A choice among objects may give another type next time.
  auto holdsObjects = [](PyObject *value) { return PySequence_Check(value) && !isTensor(value); };
  const Feedback *feedback = recorder.trace.feedback;
  return draws() && site.hasOwnExit && (PyFloat_CheckExact(result) || PyLong_CheckExact(result)) &&
         Scalars::canBeSymbolic(result) && llvm::none_of(arguments.values, holdsObjects) &&
         feedback && !feedback->decisiveDraws.contains(&site.activation->instruction());
}

Object TensorCall::commitStep(const Object &result, const Site &site) {
  Trace &trace = recorder.trace;
  const uint64_t point = site.point;
  SizeEvidence evidence{.integers = summary.integers,
                        .point = point,
                        .loose =
                            trace.feedback && trace.feedback->looseResults.contains(point >> 1)};
  for (const auto &entry : summary.tensors) evidence.layouts.push_back(entry.second.layout);
  evidence.isSelection = trace.allowsSymbols && !spec.framework->exchangeTable &&
                         operatorOf(callable) == Operator::GetItem && startsWithMask(arguments[1]);
  llvm::SmallVector<uint32_t, 2> registers;
  bool needsGradient = false;
  for (size_t index : written) {
    const auto &[tensor, known] = summary.tensors[index];
    TensorView after;
    if (!readTensor(*known.layout->framework, tensor, after) ||
        !keepsGuard(known, views[index], after))
      return {};
    recorder.tensors.markWritten(tensor);
    registers.push_back(known.operand.index);
    needsGradient |= after.signature.needsGradient;
  }

  Object followed = result;
  std::optional<ValueCheck> expected;
  if (drawsNumber(result, site))
    followed = recorder.scalars.bind(result, Phase::Program, expected.emplace());
  else
    expected = expect(result, evidence);
  if (!expected) return {};
  // Any other Python value that is drawn would be taken for a constant.
  bool hasValue = false;
  expected->forEachLeaf(
      [&](const ValueCheck &leaf) { hasValue |= leaf.kind == ValueCheck::Equal; });
  if (spec.kind == CallKind::Random && hasValue && (written.empty() || result != Py_None))
    return {};

  const bool lowers = native && spec.kind != CallKind::State && !summary.hasOpaque && !site.warns;
  const Object lower = lowers ? loweringFor(*expected) : Object();
  const bool writesHistory = needsGradient && recordsGradients(*spec.framework);
  if (lower && (writesLiveIn() || draws()) &&
      (writesHistory || (expected->layout && expected->layout->signature.needsGradient)))
    trace.noteFusibleWrite();
  const bool irreversible = writesLiveIn() || spec.kind != CallKind::Tensor;
  const bool issuesWarnings = irreversible || site.warns || site.hasOwnExit;
  trace.addStep({.kind = spec.kind == CallKind::State ? Step::State : Step::Tensor,
                 .writes = !written.empty(),
                 .writesLiveIn = writesLiveIn(),
                 .irreversible = irreversible,
                 .hasOwnExit = writesLiveIn() || site.hasOwnExit,
                 .framework = spec.framework,
                 .callable = trace.pool().keep(callable),
                 .lower = trace.pool().keep(lower),
                 .arguments = std::move(operands),
                 .names = trace.pool().keep(arguments.names),
                 .result = *expected,
                 .shadow = issuesWarnings ? recorder.shadowOf(site.activation->frame) : nullptr,
                 .instruction = &site.activation->instruction(),
                 .point = point >> 1,
                 .guessesSizes = !evidence.loose,
                 .location = site.location,
                 .written = std::move(registers),
                 .writesHistory = writesHistory,
                 .draws = spec.kind == CallKind::Random,
                 .errorSettings = trace.pool().keep(recorder.heap.errorSettings(*spec.framework))});
  if (spec.kind != CallKind::State) return followed;
  recorder.modeChanged();
  if (ModeScope *scope = summary.hasOpaque ? recorder.findScope(arguments[0]) : nullptr)
    scope->isOpen = text(attribute(callable, SOT_NAME("__name__"))) != "__exit__";
  return result;
}

} // namespace sot
