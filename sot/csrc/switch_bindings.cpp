#include "sot/csrc/switch_bindings.h"

#include "opcode/global/global_mode.h"

namespace sot {

namespace py = pybind11;

void bindSwitch(py::module_ &module) {
  module.def("start_global_mode", [](py::handle translate) { startGlobalMode(translate.ptr()); });
  module.def("stop_global_mode", stopGlobalMode);
  module.def("watch_tensor_type", [](const py::type &type, int64_t overhead) {
    watchTensorType(asType(type.ptr()), overhead);
  });
}

} // namespace sot
