// The extension module `sot._core`.
#include "opcode/export/publish.h"
#include "opcode/export/snapshot.h"
#include "opcode/native/autograd.h"
#include "opcode/native/planner.h"
#include "opcode/native/region.h"
#include "opcode/skip.h"
#include "opcode/translated.h"
#include "sot/csrc/builder_bindings.h"
#include "sot/csrc/graph_draft.h"
#include "sot/csrc/switch_bindings.h"

#include <pybind11/stl.h>

#include <set>

namespace sot {

namespace {

namespace py = pybind11;
using namespace pybind11::literals;

py::object adopt(Object object) { return py::reinterpret_steal<py::object>(object.release()); }

Translation &translationOf(py::handle function) {
  Translation *translation = sot::translationOf(function.ptr());
  if (!translation) throw py::type_error("expected a function made by symbolic_translate");
  return *translation;
}

/// Visits the segments that hold tensor work, compiling those that no call has compiled yet.
void forEachProgram(Translation &translation, llvm::function_ref<void(const Segment &)> visit) {
  translation.cache.forEachSegment([&](Segment &segment) {
    if (segment.tensorCalls == 0) return;
    if (translation.options.native && !segment.planned) plan(segment);
    visit(segment);
  });
}

llvm::ArrayRef<Region> regionsOf(const Segment &segment) {
  return segment.plan ? llvm::ArrayRef(segment.plan->regions) : llvm::ArrayRef<Region>();
}

llvm::SmallVector<const graph::Executable *, 2> codeOf(const Region &region) {
  if (!region.backward) return {region.code.get()};
  return {region.code.get(), region.backward->code.get()};
}

py::dict counts(py::handle function) {
  Translation &translation = translationOf(function);
  int64_t graphs = 0, ops = 0, nativeOps = 0;
  std::set<uint64_t> kernels;
  forEachProgram(translation, [&](const Segment &segment) {
    ++graphs;
    ops += segment.tensorCalls;
    for (const Region &region : regionsOf(segment)) {
      nativeOps += region.loweredCalls;
      for (const graph::Executable *code : codeOf(region))
        kernels.insert(code->kernelIds().begin(), code->kernelIds().end());
    }
  });
  const Counts &counted = translation.counts;
  const auto breaks = llvm::count_if(translation.events,
                                     [](const Event &event) { return event.kind == Event::Break; });
  return py::dict("calls"_a = counted.calls, "cache_hits"_a = counted.cacheHits,
                  "translations"_a = counted.translations, "graphs"_a = graphs,
                  "graph_breaks"_a = breaks, "fallbacks"_a = counted.fallbacks, "ops"_a = ops,
                  "native_ops"_a = nativeOps, "kernels"_a = kernels.size());
}

py::list events(py::handle function) {
  py::list all;
  for (const Event &event : translationOf(function).events) all.append(adopt(event.toPython()));
  return all;
}

py::list programs(py::handle function) {
  py::list all;
  forEachProgram(translationOf(function),
                 [&](const Segment &segment) { all.append(adopt(snapshotOf(segment))); });
  return all;
}

void forceExits(py::handle function, const std::string &kind, int period) {
  Options &options = translationOf(function).options;
  options.forcedExit = kind == "break"   ? Exit::Break
                       : kind == "fault" ? Exit::Throw
                                         : Exit::HandBack;
  options.exitPeriod = period;
}

} // namespace

} // namespace sot

PYBIND11_MODULE(_core, module) {
  using namespace sot;
  py::register_local_exception_translator(
      [](std::exception_ptr thrown) { // NOLINT(performance-unnecessary-value-param)
        try {
          std::rethrow_exception(std::move(thrown));
        } catch (const PythonError &) {
          return; // The Python exception is set already.
        }
      });
  module.attr("Translated") = adopt(makeTranslatedType());
  module.def("register_framework", [](py::handle framework) {
    registerFramework(framework.ptr());
    registerAutograd(*frameworks().back(), framework.ptr());
  });
  module.def("input_layouts", [](py::handle run) { return adopt(inputLayouts(run.ptr())); });
  module.def("run_steps", [](py::handle run, const py::list &inputs) {
    return adopt(runSteps(run.ptr(), itemsOf(inputs.ptr())));
  });
  module.def("run_backward", [](py::handle run, const py::tuple &saved, const py::tuple &seeds) {
    return adopt(runBackward(run.ptr(), itemsOf(saved.ptr()), itemsOf(seeds.ptr())));
  });
  module.def("skip_code", [](py::handle code) { skipCode(code.ptr()); });
  module.def("counts", counts);
  module.def("events", events);
  module.def("programs", programs);
  module.def("force_exits", forceExits);
  module.def("set_backend", [](py::handle function, py::handle driver) {
    translationOf(function).backend = share(driver.ptr());
  });
  module.def("set_program_listener", [](py::handle listener) {
    setProgramListener(listener.is_none() ? nullptr : listener.ptr());
  });
  bindBuilder(module);
  bindSwitch(module);
  bindGraphDraft(module);
}
