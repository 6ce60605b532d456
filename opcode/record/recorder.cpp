#include "opcode/record/recorder.h"

#include "opcode/cpython/hook.h"
#include "opcode/record/kinds.h"
#include "opcode/segment/warnings.h"

namespace sot {

std::optional<Operand> Recorder::operandOf(PyObject *value, ArgumentSummary &summary, int depth) {
  constexpr int deepestArgument = 8;
  if (isTensor(value)) {
    if (std::optional<KnownTensor> known = tensors.use(value)) {
      summary.tensors.emplace_back(value, *known);
      return known->operand;
    }
    summary.refused = value;
    return std::nullopt;
  }
  if (std::optional<graph::Dim> size = scalars.sizeOf(value)) summary.integers.push_back(*size);
  summary.hasComplex |= PyComplex_CheckExact(value);
  if (const Operand *symbolic = scalars.find(value)) {
    summary.hasSymbolic = true;
    summary.hasOpaque |= PyUnicode_Check(value);
    return *symbolic;
  }
  const bool isSequence = PyTuple_CheckExact(value) || PyList_CheckExact(value) ||
                          roleOf(Py_TYPE(value)) == TypeRole::Sequence;
  if ((isSequence || PySlice_Check(value)) && depth < deepestArgument &&
      (!isSequence || heap.guardItems(value))) {
    const ObjectList parts = isSequence ? ObjectList(itemsOf(value)) : partsOfSlice(value);
    Operands items;
    for (PyObject *part : parts) {
      std::optional<Operand> item = operandOf(part, summary, depth + 1);
      if (!item) return std::nullopt;
      items.push_back(*item);
    }
    if (!PyList_Check(value) &&
        llvm::all_of(items, [](const Operand &item) { return item.kind == Operand::Constant; }))
      return trace.constant(value);
    return trace.group(!isSequence           ? Operand::Slice
                       : PyList_Check(value) ? Operand::List
                                             : Operand::Tuple,
                       std::move(items),
                       roleOf(Py_TYPE(value)) == TypeRole::Sequence ? typeOf(value) : nullptr);
  }
  if (heap.isConstant(value)) return trace.constant(value);
  // Members of enums and the like stand for a number or a string that C code reads directly.
  if (heap.find(value) && (PyLong_Check(value) || PyUnicode_Check(value) || PyFloat_Check(value))) {
    heap.guardIdentity(value);
    return trace.constant(value);
  }
  if (heap.find(value) && roleOf(Py_TYPE(value)) == TypeRole::Handle) {
    summary.hasOpaque = true;
    return heap.find(value)->operand;
  }
  if (const ModeScope *scope = findScope(value)) {
    summary.hasOpaque = true;
    return scope->operand;
  }
  if (isSequence && depth == deepestArgument)
    trace.limit = "the limit for an argument is 8 levels of nesting";
  summary.refused = value;
  return std::nullopt;
}

std::optional<Operands> Recorder::operandsOf(Objects values, ArgumentSummary &summary) {
  Operands operands;
  for (PyObject *value : values) {
    std::optional<Operand> operand = operandOf(value, summary, 0);
    if (!operand) return std::nullopt;
    operands.push_back(*operand);
  }
  return operands;
}

const std::string &Recorder::useFramework(const Framework &framework) {
  if (auto found = permissions.find(&framework); found != permissions.end()) return found->second;
  Unobserved unobserved;
  tensors.guardModes(framework.modes);
  const std::string given = text(callObject(framework.permission));
  return permissions[&framework] = waiver && given == waiver->reason ? waiver->permission : given;
}

void Recorder::useAutocast(const Framework &framework) {
  if (std::exchange(autocasting, &framework) == &framework) return;
  Unobserved unobserved;
  for (PyObject *mode : framework.autocastModes) {
    const Objects call = itemsOf(mode);
    const Arguments arguments{call.drop_front()};
    query(call.front(), arguments, callObject(call.front(), arguments));
  }
}

ModeScope *Recorder::findScope(PyObject *object) {
  const auto found = llvm::find_if(llvm::reverse(scopes),
                                   [&](const ModeScope &scope) { return scope.object == object; });
  return found == scopes.rend() ? nullptr : &*found;
}

Object Recorder::recordCall(PyObject *callable, Operands arguments, PyObject *names,
                            PyObject *result, Phase phase, bool mayVary) {
  ValueCheck expected;
  Object value = share(result);
  if (mayVary && Scalars::canBeSymbolic(result))
    value = scalars.bind(result, phase, expected);
  else if (heap.isConstant(result))
    expected = trace.expect(ValueCheck::Equal, result);
  else
    return {};

  if (phase == Phase::Guards) {
    trace.addGuard(trace.call(trace.pool().keep(callable), std::move(arguments), names, expected));
  } else {
    trace.addStep({.kind = Step::Host,
                   .callable = trace.pool().keep(callable),
                   .arguments = std::move(arguments),
                   .names = trace.pool().keep(names),
                   .result = expected});
  }
  return value;
}

Object Recorder::hostCall(PyObject *callable, Arguments arguments, PyObject *result) {
  ArgumentSummary summary;
  std::optional<Operands> operands = operandsOf(arguments.values, summary);
  if (!operands || (!Scalars::canBeSymbolic(result) && !PyBool_Check(result))) return {};
  Phase phase = Phase::Guards;
  for (const Operand &operand : *operands) phase = std::max(phase, trace.phaseOf(operand));
  return recordCall(callable, std::move(*operands), arguments.names, result, phase, true);
}

Object Recorder::query(PyObject *callable, Arguments arguments, PyObject *result) {
  ArgumentSummary summary;
  std::optional<Operands> operands = operandsOf(arguments.values, summary);
  if (!operands) return {};
  // A question about tensors can be asked among the guards until they are written, and any other
  // until a mode is switched.
  bool early =
      summary.tensors.empty()
          ? !modesChanged
          : llvm::none_of(summary.tensors, [](const auto &entry) { return entry.second.written; });
  for (const Operand &operand : *operands) early &= trace.phaseOf(operand) == Phase::Guards;
  // A float that is read after a write, such as an optimiser's step count, is likely to change.
  if (!early)
    return recordCall(callable, std::move(*operands), arguments.names, result, Phase::Program,
                      PyFloat_CheckExact(result));
  return ask(trace.call(trace.pool().keep(callable), std::move(*operands), arguments.names),
             result);
}

Object Recorder::readState(PyObject *callable, Arguments arguments, PyObject *result) {
  Operands operands;
  for (PyObject *argument : arguments.values) {
    const Tracked *tracked = heap.find(argument);
    if (!tracked && !heap.isConstant(argument)) return {};
    operands.push_back(tracked ? tracked->operand : trace.constant(argument));
  }
  return ask(trace.call(trace.pool().keep(callable), std::move(operands), arguments.names), result);
}

PyObject *Recorder::shadowOf(Frame frame) {
  PyObject *&shadow = shadows[{frame.code(), frame.globals()}];
  const Tracked *globals = heap.find(frame.globals());
  const bool globalsVary =
      globals && globals->isScope && globals->operand.kind != Operand::Constant;
  if (!shadow) shadow = trace.pool().keep(frameThatIssuesWarnings(frame, globalsVary));
  return shadow;
}

Object Recorder::ask(const Guard &call, PyObject *result) {
  for (const auto &[asked, answer] : queries)
    if (asked == call) return answer;
  return queries.emplace_back(call, heap.callResult(call, result, true)).second;
}

} // namespace sot
