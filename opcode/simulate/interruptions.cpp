// Signals and other threads, which CPython lets in between instructions.
#include "opcode/simulate/simulator.h"

#include "opcode/cpython/activity.h"

namespace sot {

namespace {

const Instruction *innermostHandler(const Activation *activation) {
  while (activation && !activation->handler()) activation = activation->caller;
  return activation ? activation->handler() : nullptr;
}

} // namespace

void Simulator::handleSignals() {
  if (!signalsPending()) return;
  bool raised = false;
  {
    const Unobserved unobserved;
    raised = !runSignalHandlers();
  }
  if (!raised && recording()) heap().noteForeignCode();
  if (!raised) return;
  abandon(std::nullopt);
  throw PythonError{};
}

/// Runs signal handlers, and now and then lets other threads in.
void Simulator::poll() {
  constexpr unsigned period = 32;
  handleSignals();
  if (++polls % period != 0) return;
  {
    const Unobserved unobserved;
    if (Object::steal(tryCall(SOT_IMPORT("sot._engine", "pass_time"), {}))) return;
  }
  abandon(std::nullopt);
  throw PythonError{};
}

/// An interrupted replay goes back to its latest exit, which may lie before the `try` or `with`
/// that it was in. The exception is then kept until the simulator has come that far.
void Simulator::throwAt(const Instruction *handler, Object exception) {
  postponed = std::make_unique<Postponed>(std::move(exception), handler);
  if (!handler || innermostHandler(top) == handler) throwPostponed();
}

void Simulator::throwPostponedIfDue(const Activation &activation) {
  const bool ends = !activation.caller && activation.instruction().op == Op::Return;
  if (ends || innermostHandler(&activation) == postponed->handler) throwPostponed();
}

void Simulator::throwPostponed() {
  abandon(std::nullopt);
  restoreException(std::move(std::exchange(postponed, nullptr)->exception));
  throw PythonError{};
}

} // namespace sot
