// NumPy's comparisons of whole arrays. Their Python code is inlined, so that the work on the
// elements fuses, and only its last `bool` is a break.
#include "opcode/simulate/rules/rules.h"

namespace sot {

namespace {

Object compareArrays(const Call &call) {
  // Any other argument could take the call over by `__array_function__`.
  for (PyObject *argument : call.arguments.values) {
    const Framework *framework = frameworkOf(argument);
    const bool isPlain =
        framework
            ? !framework->exchangeTable && call.simulator.recorder().tensors.use(argument)
            : PyFloat_CheckExact(argument) || PyLong_CheckExact(argument) || PyBool_Check(argument);
    if (!isPlain) return call.unknown();
  }
  const Object implementation = attribute(call.callable, SOT_NAME("_implementation"));
  call.heap().guardIdentity(implementation);
  return call.simulator.call(implementation, call.arguments, call.tail);
}

} // namespace

const Rule *findComparisonRule(PyObject *callable) {
  static const auto *const rule = new Rule{compareArrays, 2, anyNumber, true};
  // NumPy is not imported for the sake of asking.
  if (llvm::StringRef(Py_TYPE(callable)->tp_name) != "numpy._ArrayFunctionDispatcher")
    return nullptr;
  return callable == SOT_IMPORT("numpy", "allclose") ||
                 callable == SOT_IMPORT("numpy", "array_equal")
             ? rule
             : nullptr;
}

} // namespace sot
