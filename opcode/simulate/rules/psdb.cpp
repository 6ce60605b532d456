// The engine's side of `sot/psdb.py`.
#include "opcode/simulate/rules/rules.h"

namespace sot {

namespace {

Object inSot(const Call &call) {
  call.heap().guardIdentity(call.callable);
  return boolean(true);
}

Object breakGraph(const Call &call) {
  call.heap().guardIdentity(call.callable);
  call.control().breakHere({Category::Requested, "psdb.breakgraph is called"});
  return none();
}

/// Like a switch of mode, it is a step that happens exactly once, in its turn.
Object print(const Call &call) {
  call.heap().guardIdentity(call.callable);
  Recorder &recorder = call.simulator.recorder();
  ArgumentSummary summary;
  std::optional<Operands> operands = recorder.operandsOf(call.arguments.values, summary);
  if (!operands) return call.unknown();
  Object printer, result;
  {
    const Unobserved unobserved;
    printer = share(SOT_IMPORT("sot.psdb", "_print_translated"));
    result = Object::steal(tryCall(printer, call.arguments));
  }
  if (!result) {
    call.control().breakHere({Category::Exception, "psdb.print raised an exception"});
    throw PythonError{};
  }
  Trace &trace = recorder.trace;
  trace.addStep({.kind = Step::State,
                 .irreversible = true,
                 .callable = trace.pool().keep(printer),
                 .arguments = std::move(*operands),
                 .names = trace.pool().keep(call.arguments.names),
                 .result = trace.expect(ValueCheck::Equal, Py_None)});
  call.simulator.advance();
  return result;
}

} // namespace

bool asksForFallback(PyObject *callable) {
  static PyObject *fallback = nullptr;
  if (!fallback) {
    const Unobserved unobserved;
    fallback = SOT_IMPORT("sot.psdb", "fallback");
  }
  return callable == fallback;
}

void addPsdbRules(RuleTable &table) {
  table.add(SOT_IMPORT("sot.psdb", "in_sot"), {inSot, 0, 0});
  table.add(SOT_IMPORT("sot.psdb", "breakgraph"), {breakGraph, 0, 0});
  table.add(SOT_IMPORT("sot.psdb", "print"), {print, 0, anyNumber, true});
}

} // namespace sot
