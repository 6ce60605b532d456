#pragma once

#include <pybind11/pybind11.h>

namespace sot {

/// Defines GraphDraft, with which Python runs lowerings to get a graph as text rather than as code.
void bindGraphDraft(pybind11::module_ &module);

} // namespace sot
