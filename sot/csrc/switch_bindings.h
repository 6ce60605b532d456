#pragma once

#include <pybind11/pybind11.h>

namespace sot {

/// The global switch, and what the `sot` command asks the engine.
void bindSwitch(pybind11::module_ &module);

} // namespace sot
