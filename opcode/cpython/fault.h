// Faults of the translator itself. The program goes on in Python.
#pragma once

#include "opcode/cpython/python.h"

#include <string_view>

namespace sot {

/// Warns, once for each distinct message. Leaves a pending exception as it is.
void warnOnce(std::string_view message);
/// As that, for a fault.
void reportFault(std::string_view message);

/// Whether the pending exception has nothing to do with the call that it came out of: Ctrl-C, or
/// what a signal handler raised. It must then reach the user rather than be met by trying
/// otherwise.
bool isInterruption();

/// Takes the exception that `callable` has raised where the engine cannot stop. Ctrl-C is raised
/// again at the next chance, and any other is printed.
void dismissError(PyObject *callable);

} // namespace sot
