#include "opcode/simulate/rules/trampolines.h"

#include "opcode/record/kinds.h"
#include "opcode/simulate/simulator.h"

namespace sot {

namespace {

Object perform(Callback kind, PyObject *target, Arguments arguments) {
  auto *simulator = dynamic_cast<Simulator *>(currentListener());
  if (kind == Callback::Iterate && simulator) {
    Object iterator = simulator->iterate(arguments[0]);
    simulator->control.require(!simulator->heap().find(iterator) &&
                                   !isPythonClass(Py_TYPE(iterator.get())),
                               "chaining", iterator);
    return iterator;
  }
  Object value = simulator ? simulator->call(target, arguments) : callObject(target, arguments);
  return kind == Callback::Predicate && simulator ? boolean(simulator->truth(value)) : value;
}

template <Callback Kind>
PyObject *entry(PyObject *target, PyObject *const *values, Py_ssize_t count) {
  return catchForPython(
      [&] { return perform(Kind, target, vectorcallArguments(values, count, nullptr)).release(); });
}

template <Callback Kind> PyMethodDef definition() {
  return {trampolineName, reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(entry<Kind>)),
          METH_FASTCALL, nullptr};
}

PyMethodDef definitions[] = {definition<Callback::Call>(), definition<Callback::Predicate>(),
                             definition<Callback::Iterate>()};

} // namespace

Object makeTrampoline(Callback kind, PyObject *target) {
  if (kind == Callback::Iterate) target = SOT_IMPORT("builtins", "iter");
  if (target == Py_None) target = SOT_IMPORT("_operator", "truth");
  return own(PyCFunction_New(&definitions[static_cast<int>(kind)], target));
}

} // namespace sot
