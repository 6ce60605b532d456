// State that lives in C objects: context variables, caches and weak references.
#include "opcode/simulate/rules/rules.h"

#include "opcode/cpython/lru_cache.h"

namespace sot {

namespace {

bool isReadByFramework(PyObject *variable) {
  return llvm::any_of(frameworks(), [&](const Framework *framework) {
    return framework->errorVariable == variable;
  });
}

/// The latest write to a variable that has not been reset.
auto latestWrite(std::vector<ContextWrite> &writes, PyObject *variable) {
  return std::find_if(writes.rbegin(), writes.rend(),
                      [&](const ContextWrite &write) { return write.variable == variable; });
}

Object getContext(const Call &call) {
  std::vector<ContextWrite> &writes = call.heap().contextWrites;
  if (auto write = latestWrite(writes, call[0]); write != writes.rend()) return write->value;
  const Object value = Object::steal(tryCall(call.callable, call.arguments));
  PyErr_Clear();
  Object known =
      value ? call.simulator.recorder().readState(call.callable, call.arguments, value) : Object();
  return known ? known : call.unknown();
}

/// Like any other write, it is put off until an exit, and costs nothing if it is undone before.
Object setContext(const Call &call) {
  if (isReadByFramework(call[0]) && !call.heap().settingsOf(call[1])) return call.unknown();
  Object token = call.control().made(call.native());
  call.heap().contextWrites.push_back({share(call[0]), share(call[1]), token});
  call.simulator.advance();
  return token;
}

Object resetContext(const Call &call) {
  std::vector<ContextWrite> &writes = call.heap().contextWrites;
  auto write = latestWrite(writes, call[0]);
  // Only an earlier break, which has been reported, puts the write in another segment.
  if (write == writes.rend() || write->token != call[1]) {
    call.control().breakQuietly();
    return call.native();
  }
  writes.erase(std::next(write).base());
  call.simulator.advance();
  return call.native();
}

const Framework *frameworkMakingErrorState(PyObject *callable) {
  for (const Framework *framework : frameworks())
    if (framework->makeErrorState == callable) return framework;
  return nullptr;
}

/// The new state amends the present one, which no guard fixes. So it is known by its amendments.
Object makeErrorState(const Call &call) {
  const Framework &framework = *frameworkMakingErrorState(call.callable);
  Heap &heap = call.heap();
  if (!call.control().mayChangeErrorState()) return call.unknown();
  PyObject *present = heap.errorSettings(framework);
  ObjectList values{present ? present : Py_None};
  for (PyObject *value : call.arguments.values) {
    if (value != Py_None && !PyUnicode_CheckExact(value)) return call.unknown();
    if (!heap.guardDeep(value, Look::Text)) return call.unknown();
    values.push_back(value);
  }
  Object amended;
  {
    Unobserved unobserved;
    amended = callObject(framework.amendErrorSettings, {values, call.arguments.names});
  }
  if (amended == Py_None) return call.unknown();
  heap.guardIdentity(amended);
  Object state = call.control().made(call.native());
  heap.errorStates.emplace_back(state, amended);
  return state;
}

/// For guards: takes a wrapper and its arguments, and raises unless their result is in the cache.
PyObject *lookInCache(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *names) {
  return catchForPython([&] {
    Object result = cachedResult(values[0], vectorcallArguments(values + 1, count - 1, names));
    return result ? result.release() : PyErr_Format(PyExc_LookupError, "not cached");
  });
}

/// A segment stands only for a call that the cache serves, so no guard runs the function.
Object callCached(const Call &call) {
  static PyMethodDef definition{
      "lru_cache", reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(lookInCache)),
      METH_FASTCALL | METH_KEYWORDS, nullptr};
  static PyObject *const look = own(PyCFunction_New(&definition, nullptr)).release();
  Simulator &simulator = call.simulator;
  Heap &heap = call.heap();
  const Arguments arguments = call.arguments.withoutFirst();
  for (PyObject *argument : arguments.values)
    if (simulator.scalars().find(argument) || isTensor(argument) ||
        !heap.guardDeep(argument, Look::Key) || !(heap.find(argument) || heap.isConstant(argument)))
      return call.unknown();
  if (!heap.find(call[0])) return call.unknown();

  // The first call of a function fills its caches. One that misses again would do so each time.
  const bool misses = !cachedResult(call[0], arguments);
  if (misses && simulator.control.hasMissedHere()) return call.unknown();
  Object value;
  {
    Unobserved unobserved;
    value = Object::steal(tryCall(call[0], arguments));
  }
  if (misses) {
    simulator.advance();
    heap.noteForeignCode();
  }
  Object known = value && cachedResult(call[0], arguments) == value
                     ? simulator.recorder().readState(look, call.arguments, value)
                     : Object();
  if (!known) {
    simulator.control.breakHere({Category::UnknownCall, "calling a cached function"});
    return own(value.release());
  }
  std::vector<Object> &hit = heap.cacheHits.emplace_back();
  hit = {share(call[0]), share(arguments.names)};
  for (PyObject *argument : arguments.values) hit.push_back(share(argument));
  simulator.advance();
  return known;
}

Object readState(const Call &call) {
  Object known = call.simulator.recorder().readState(call.callable, call.arguments, call.native());
  return known ? known : call.unknown();
}

/// Recurrent modules refer weakly to their weights. A tensor is in no cycle, so it dies only when a
/// reference is dropped, which ends the segment.
Object dereference(const Call &call) {
  return isTensor(call.native()) ? readState(call) : call.unknown();
}

} // namespace

const Rule *findErrorStateRule(PyObject *callable) {
  static const auto *const rule = new Rule{makeErrorState, 0, 0, true};
  return frameworkMakingErrorState(callable) ? rule : nullptr;
}

void addStateRules(RuleTable &table) {
  table.add("weakref", "ref", "__call__", {dereference, 1, 1});
  table.add("contextvars", "ContextVar", "get", {getContext, 1, 2});
  table.add("contextvars", "ContextVar", "set", {setContext, 2, 2});
  table.add("contextvars", "ContextVar", "reset", {resetContext, 2, 2});
  table.add("functools", "_lru_cache_wrapper", "__call__", {callCached, 1, anyNumber, true});

  table.add("sys", "", "getrecursionlimit getdefaultencoding", {readState, 0, 0});
  table.add("_thread", "", "get_ident", {readState, 0, 0});
  table.add("abc", "", "get_cache_token", {readState, 0, 0});
}

} // namespace sot
