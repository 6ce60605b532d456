// State that lives in C objects: context variables, caches and weak references.
#include "opcode/rules/rules.h"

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
  if (isReadByFramework(call[0])) return call.unknown();
  Object token = call.native();
  call.heap().contextWrites.push_back({share(call[0]), share(call[1]), token});
  call.simulator.advance();
  return token;
}

Object resetContext(const Call &call) {
  std::vector<ContextWrite> &writes = call.heap().contextWrites;
  auto write = latestWrite(writes, call[0]);
  // Only an earlier break, which has been reported, puts the write in another segment.
  if (write == writes.rend() || write->token != call[1]) {
    call.simulator.breakQuietly();
    return call.native();
  }
  writes.erase(std::next(write).base());
  call.simulator.advance();
  return call.native();
}

/// A function under `lru_cache` has promised to be pure, so a guard may call it.
Object callCached(const Call &call) {
  Heap &heap = call.heap();
  const Arguments arguments{call.arguments.values.drop_front(), call.arguments.names};
  const Object size = [&] {
    Unobserved unobserved;
    return callObject(attribute(call[0], SOT_NAME("cache_info")));
  }();
  if (sameConstant(itemsOf(size)[2], integer(0))) return call.unknown();
  for (PyObject *argument : arguments.values)
    if (call.simulator.scalars().find(argument) || isTensor(argument) ||
        !heap.settle(argument, Use::Key) || !(heap.find(argument) || heap.isConstant(argument)))
      return call.unknown();
  heap.fix(call[0]);

  Object value;
  {
    Unobserved unobserved;
    value = Object::steal(tryCall(call[0], arguments));
  }
  Object known = value ? call.simulator.recorder().readState(call[0], arguments, value) : Object();
  if (known) return known;
  call.simulator.breakHere({Category::UnknownCall, "calling a cached function"});
  return own(value.release());
}

Object readState(const Call &call) {
  Object known = call.simulator.recorder().readState(call.callable, call.arguments, call.native());
  return known ? known : call.unknown();
}

/// Recurrent modules refer weakly to their weights. What the segment itself lets go of lives on
/// until its exit, so anything else is asked for after one.
Object dereference(const Call &call) {
  return call.heap().changed().empty() && isTensor(call.native()) ? readState(call)
                                                                  : call.unknown();
}

} // namespace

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
