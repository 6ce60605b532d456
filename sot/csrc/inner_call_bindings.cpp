#include "opcode/replay/inner_calls.h"
#include "opcode/replay/translated.h"
#include "opcode/simulate/simulator.h"
#include "sot/csrc/bindings.h"

namespace sot {

namespace {

namespace py = pybind11;

PyObject *checkedCache(py::handle cache) {
  if (!translationOf(cache.ptr())) throw py::type_error("expected a cache");
  return cache.ptr();
}

} // namespace

void bindInnerCalls(py::module_ &module) {
  module.attr("with_cache") = cacheLender();
  module.def("call_with_cache", [](py::handle cache, PyObject *function, const py::tuple &values) {
    return callWithCache(checkedCache(cache), function, itemsOf(values.ptr()));
  });
  module.def("record_for_binding", [](py::handle cache, PyObject *function, const py::tuple &values,
                                      std::string reason, std::string permission) {
    return recordForBinding(checkedCache(cache), function, itemsOf(values.ptr()),
                            {std::move(reason), std::move(permission)});
  });
  auto withList = [](auto method) {
    return [method](BoundProgram &program, const py::list &tensors) {
      return (program.*method)(itemsOf(tensors.ptr()));
    };
  };
  py::class_<BoundProgram>(module, "BoundProgram")
      .def_static("bind",
                  [](py::handle cache, PyObject *function, const py::tuple &values) {
                    return BoundProgram::bind(checkedCache(cache), function, itemsOf(values.ptr()));
                  })
      .def("is_usable", &BoundProgram::isUsable)
      .def("reject", &BoundProgram::reject)
      .def("inputs", &BoundProgram::inputs)
      .def("still_serves",
           [](BoundProgram &program, PyObject *function, const py::tuple &values,
              const py::list &tensors) {
             return program.stillServes(function, itemsOf(values.ptr()), itemsOf(tensors.ptr()));
           })
      .def("run", withList(&BoundProgram::run))
      .def("run_steps", withList(&BoundProgram::runSteps))
      .def("finish", withList(&BoundProgram::finish));
}

} // namespace sot
