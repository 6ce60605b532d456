#include "opcode/replay/translation.h"

#include "opcode/cpython/hook.h"
#include "opcode/cpython/objects.h"
#include "opcode/replay/observer.h"
#include "opcode/segment/to_python.h"

namespace sot {

namespace {

/// The code objects are kept, so that no other gets their address.
llvm::DenseSet<std::pair<PyObject *, int>> &forbidden() {
  static auto *marks = new llvm::DenseSet<std::pair<PyObject *, int>>;
  return *marks;
}

} // namespace

Object Event::toPython() const {
  static constexpr const char *kinds[] = {"break", "fallback", "retranslation"};
  OwnedList places;
  for (const Place &place : stack) places.add(makeTuple({place.code, integer(place.line)}));
  return own(Py_BuildValue("ssOO", kinds[kind], categoryName(reason.category),
                           string(reason.detail).get(), makeList(places).get()));
}

Object Event::toError() const {
  const Unobserved unobserved;
  return callObject(SOT_IMPORT("sot._engine", "strict_error"), {toPython().get()});
}

PyCodeObject *subjectOf(PyObject *callable) {
  // The partial keeps its function alive.
  if (typeOf(callable) == SOT_IMPORT("functools", "partial"))
    callable = attribute(callable, SOT_NAME("func")).get();
  if (PyMethod_Check(callable)) callable = PyMethod_GET_FUNCTION(callable);
  if (PyTypeObject *type = Py_TYPE(callable); type != &PyFunction_Type) {
    callable = _PyType_Lookup(type, SOT_NAME("__call__"));
    PyObject *forward = _PyType_Lookup(type, SOT_NAME("forward"));
    if (forward && callable && !dictItem(classDict(type), SOT_NAME("__call__"))) callable = forward;
  }
  if (!callable || !PyFunction_Check(callable)) return nullptr;
  // Decorators such as `torch.no_grad()` leave a trail to what they wrap.
  constexpr int mostWrappers = 8;
  for (int depth = 0; depth < mostWrappers; ++depth) {
    PyObject *attributes = reinterpret_cast<PyFunctionObject *>(callable)->func_dict;
    PyObject *inner = attributes ? dictItem(attributes, SOT_NAME("__wrapped__")) : nullptr;
    if (!inner || !PyFunction_Check(inner)) break;
    callable = inner;
  }
  return codeOfFunction(callable);
}

void forbid(PyObject *code, Event::Kind kind) {
  if (forbidden().insert({code, kind}).second) Py_INCREF(code);
}

void Translation::note(Event event, const void *site) {
  if (PyCodeObject *code = forward && event.stack.size() == 1 ? subjectOf(forward) : nullptr) {
    auto *entered = reinterpret_cast<PyCodeObject *>(event.stack[0].code.get());
    if (entered != code && event.stack[0].line <= entered->co_firstlineno) event.enter(code);
  }
  // Under `strict`, a variant that always raises is recorded again by every call.
  constexpr size_t mostEvents = 4096;
  const bool isNew = event.kind == Event::Retranslation
                         ? events.size() < mostEvents
                         : sites.try_emplace({site, event.kind}, events.size()).second;
  if (isNew) events.push_back(event);
  // A fallback recurs on every call, and a break only in another recording.
  Observer::notify(&Observer::met, *this, event, isNew || event.kind == Event::Break);
}

const Reason *Translation::fallbackAt(const void *site) const {
  const auto found = sites.find({site, Event::Fallback});
  return found == sites.end() ? nullptr : &events[found->second].reason;
}

bool Translation::isSuperseded(const Event &event) const {
  return llvm::any_of(event.stack, [&](const Event::Place &place) {
    return loops.covers(place.code.get(),
                        [&](int, const Instruction &one) { return one.line == place.line; });
  });
}

bool Translation::isSuperseded(const Segment &segment) const {
  auto covers = [&](const PyCodeObject *code, int position) {
    return loops.covers(code, [&](int index, const Instruction &) { return index == position; });
  };
  return covers(segment.code, segment.position) ||
         (segment.retired &&
          llvm::any_of(segment.exits.back().frames,
                       [&](const FrameState &state) { return covers(state.code, state.index); }));
}

bool Translation::reconsider(PyObject *callable, Objects arguments) {
  if (!retrial.findsGrowth(callable, arguments)) return false;
  account.reopen(counts.calls);
  cache.reopen(nullptr);
  return true;
}

bool Translation::forbids(const Event &event) const {
  if (event.kind == Event::Retranslation) return false;
  if (strictness() >= (event.kind == Event::Break ? Strictness::NoBreaks : Strictness::NoFallbacks))
    return true;
  // Giving up on a function that is too small is no fault of its code.
  if (event.reason.category == Category::NoGain && gainsNothing()) return false;
  return llvm::any_of(event.stack, [&](const Event::Place &place) {
    return forbidden().contains({place.code, event.kind});
  });
}

} // namespace sot
