// The extension module `sot._core`.
#include "graph/compile.h"
#include "graph/runtime/blocks.h"
#include "opcode/cpython/skip.h"
#include "opcode/export/publish.h"
#include "opcode/global/global_mode.h"
#include "opcode/native/autograd.h"
#include "opcode/native/region.h"
#include "opcode/native/verification.h"
#include "opcode/replay/replay.h"
#include "opcode/replay/translated.h"
#include "opcode/report/catalog.h"
#include "opcode/report/log.h"
#include "opcode/report/reporter.h"
#include "opcode/segment/to_python.h"
#include "opcode/tensors/modes.h"
#include "opcode/tensors/recycling.h"
#include "opcode/tensors/torch_generator.h"
#include "sot/csrc/bindings.h"

#include <llvm/TargetParser/Host.h>

#include <set>

namespace sot {

namespace {

namespace py = pybind11;
using namespace pybind11::literals;

Translation &translationOf(py::handle function) {
  Translation *translation = sot::translationOf(function.ptr());
  if (!translation) throw py::type_error("expected a function made by symbolic_translate");
  return *translation;
}

/// Visits the segments that hold tensor work, compiling those that no call has compiled yet.
void forEachProgram(Translation &translation, llvm::function_ref<void(const Segment &)> visit) {
  translation.cache.forEachSegment([&](Segment &segment) {
    if (segment.tensorCalls == 0 || translation.isSuperseded(segment)) return;
    if (translation.options.native && !segment.planned) compile(segment);
    visit(segment);
  });
}

/// The sums over several caches.
py::dict counts(const py::list &caches) {
  int64_t graphs = 0, breaks = 0, ops = 0, nativeOps = 0;
  Counts counted;
  std::set<uint64_t> kernels;
  for (const py::handle cache : caches) {
    Translation &translation = translationOf(cache);
    forEachProgram(translation, [&](const Segment &segment) {
      ++graphs;
      ops += segment.tensorCalls;
      for (const Region &region : regionsOf(segment)) {
        if (segment.plan->isIdle(region)) continue;
        nativeOps += region.loweredCalls;
        for (const graph::Executable *code : executablesOf(region))
          kernels.insert(code->kernelIds().begin(), code->kernelIds().end());
      }
    });
    translation.loops.forEach([&](const Loop &loop) {
      if (loop.versions.empty()) return;
      const loops::Code &code = *loop.versions.back().code;
      ops += code.operations;
      nativeOps += code.operations - code.libraryCalls;
      kernels.insert(code.machineCode->id);
    });
    counted.calls += translation.counts.calls;
    counted.cacheHits += translation.counts.cacheHits;
    counted.translations += translation.counts.translations;
    counted.fallbacks += translation.counts.fallbacks;
    breaks += llvm::count_if(translation.events, [&](const Event &event) {
      return event.kind == Event::Break && !translation.isSuperseded(event);
    });
  }
  return py::dict("calls"_a = counted.calls, "cache_hits"_a = counted.cacheHits,
                  "translations"_a = counted.translations, "graphs"_a = graphs,
                  "graph_breaks"_a = breaks, "fallbacks"_a = counted.fallbacks, "ops"_a = ops,
                  "native_ops"_a = nativeOps, "kernels"_a = kernels.size());
}

/// How often machine code gave a region's results: in all, and with a node for their gradients.
py::tuple nativeRuns(py::handle function) {
  int64_t all = 0, differentiable = 0;
  translationOf(function).cache.forEachSegment([&](const Segment &segment) {
    for (const Plan *plan = segment.plan.get(); plan; plan = plan->previous.get())
      for (const Region &region : plan->regions) {
        all += region.completions;
        if (region.backward) differentiable += region.completions;
      }
  });
  translationOf(function).loops.forEach([&](const Loop &loop) { all += loop.runs; });
  return py::make_tuple(all, differentiable);
}

/// For each loop that has been tried: `(code, line, runs, side exits, shared iterations, why it
/// was given up, and a (code, line, reason) for each instruction that is left to Python)`.
py::list nativeLoops(py::handle function) {
  py::list all;
  translationOf(function).loops.forEach([&](const Loop &loop) {
    // One that only ever ran as part of another has nothing of its own to tell.
    if (loop.translations == 0 && !loop.rejection) return;
    py::list declined;
    for (const std::vector<loops::Declined> each = loop.declined; const loops::Declined &one : each)
      declined.append(py::make_tuple(one.code, one.instruction->line, one.reason));
    all.append(py::make_tuple(loop.code, loop.first->line, loop.runs, loop.sideExits,
                              loop.sharedIterations, loop.rejection, declined));
  });
  return all;
}

py::list events(py::handle function) {
  py::list all;
  // A finaliser may call the function meanwhile, and add more.
  for (const std::vector<Event> met = translationOf(function).events; const Event &event : met)
    if (!translationOf(function).isSuperseded(event)) all.append(event.toPython());
  return all;
}

py::list programs(py::handle function) {
  py::list all;
  forEachProgram(translationOf(function),
                 [&](const Segment &segment) { all.append(snapshotOf(segment)); });
  return all;
}

/// Runs the guards of the first segment of a plain function, and nothing else, to time them.
bool guardsHold(py::handle function, const py::list &arguments) {
  Translation &translation = translationOf(function);
  const py::object target = function.attr("_sot_target");
  if (!PyFunction_Check(target.ptr())) throw py::type_error("expected a translated function");
  auto *code = reinterpret_cast<PyCodeObject *>(PyFunction_GET_CODE(target.ptr()));
  const Segment *segment = translation.cache.entry(code, 0).first;
  if (!segment || segment->exits.back().kind != Exit::Return) return false;
  Registers registers;
  makeRoom(registers, *segment);
  const EntryState state{target.ptr(), itemsOf(arguments.ptr())};
  return checkGuards(segment->guards, 0, state, registers) == segment->guards.size();
}

void forceExits(py::handle function, const std::string &kind, int period) {
  if (!py::hasattr(function, "_sot_cache")) throw py::type_error("expected a translated function");
  Options &options = unshareCache(function.ptr()).options;
  options.forcedExit = kind == "break"   ? Exit::Break
                       : kind == "fault" ? Exit::Throw
                                         : Exit::Deoptimize;
  options.exitPeriod = period;
}

void forceLoops(py::handle function, int exitPeriod) {
  if (!py::hasattr(function, "_sot_cache")) throw py::type_error("expected a translated function");
  LoopTable &table = unshareCache(function.ptr()).loops;
  table.isForced = true;
  table.exitPeriod = exitPeriod;
}

/// Gives objects that share a `__dict__` another one with the same items, before any other thread
/// can store to it. Does nothing if something else refers to the old one, and would be cut off.
bool moveAttributes(const py::list &objects, const py::dict &replacement) {
  const Object old = own(PyObject_GenericGetDict(objects[0].ptr(), nullptr));
  if (Py_REFCNT(old.get()) != std::ssize(objects) + 1) return false;
  check(PyDict_Update(replacement.ptr(), old));
  for (const py::handle object : objects)
    check(PyObject_GenericSetDict(object.ptr(), replacement.ptr(), nullptr));
  return true;
}

void bindOptions(py::module_ &module) {
  module.def("set_disabled", [](bool value) { settings.disabled = value; });
  module.def("set_narrows_floats", [](bool value) { settings.narrowsFloats = value; });
  module.def("set_cuda_kernels", [](bool value) { settings.cudaKernels = value; });
  module.def("set_verify", [](bool value) { settings.verifiesRegions = value; });
  module.def("set_allow_dynamic_shape", [](bool value) { settings.allowDynamicShape = value; });
  module.def("set_strict_mode", [](bool value) { settings.strictMode = value; });
  module.def("set_translate_all", [](bool value) { settings.translateAll = value; });
  module.def("set_races", [](bool value) { Race::isEnabled = value; });
  module.def("set_min_graph_size", [](int64_t value) { settings.minGraphSize = value; });
  module.def("set_log_level", setLogLevel);
  module.def("set_cache_folder", graph::useCacheFolder);
  module.def("limit_isa", graph::limitIsa);
}

void bindFrameworks(py::module_ &module) {
  module.def("register_framework", [](PyObject *framework) {
    registerFramework(framework);
    registerAutograd(*frameworks().back(), framework);
  });
  module.def("extend_framework", extendFramework);
  module.attr("MIN_BLOCK_BYTES") = graph::kMinKeptBlockBytes;
  module.attr("TORCH_BLOCK_ALLOCATOR") = torchBlockAllocator();
  module.def("recycled_bytes", recycledBytes);
  module.def("draw_torch_mask", drawTorchMask);
  module.def("first_reason", firstReason);
  module.def("any_member", anyMember);
  module.def("input_layouts", inputLayouts);
  module.def("differentiate_run", differentiateRun);
  module.def("run_steps", [](PyObject *run, const py::list &inputs, PyObject *observer) {
    return runSteps(run, itemsOf(inputs.ptr()), observer);
  });
  module.def("run_backward", [](PyObject *run, const py::tuple &saved, const py::tuple &seeds) {
    return runBackward(run, itemsOf(saved.ptr()), itemsOf(seeds.ptr()));
  });
}

void bindTranslation(py::module_ &module) {
  module.attr("Cache") = makeCacheType();
  module.attr("Translated") = makeTranslatedType();
  bindInnerCalls(module);
  module.def("start_global_mode", startGlobalMode);
  module.def("stop_global_mode", stopGlobalMode);
  module.def("watch_tensor_type", [](const py::type &type, int64_t overhead) {
    watchTensorType(asType(type.ptr()), overhead);
  });
  module.def("watch_elements",
             [](const py::type &array, const py::list &scalars, int64_t overhead) {
               watchElements(asType(array.ptr()), itemsOf(scalars.ptr()), overhead);
             });
  module.def("is_imported", [](const py::dict &globals) { return isImported(globals.ptr()); });
  module.def("skip_code", skipCode);
  module.def("forbid_breaks", [](PyObject *code) { forbid(code, Event::Break); });
  module.def("forbid_fallbacks", [](PyObject *code) { forbid(code, Event::Fallback); });
  module.def("guards_hold", guardsHold);
  module.def("force_exits", forceExits);
  module.def("force_loops", forceLoops, "function"_a, "exit_period"_a = 0);
  module.def("move_attributes", moveAttributes);
}

void bindReports(py::module_ &module) {
  module.def("counts", counts);
  module.def("native_runs", nativeRuns);
  module.def("native_loops", nativeLoops);
  module.def("events", events);
  module.def("programs", programs);
  module.def("catalog", catalog);
  module.def("listen_to_steps", [](PyObject *listener, int64_t detail) {
    listenToSteps(listener, static_cast<Detail>(detail));
  });
  module.def("set_program_listener", [](PyObject *listener) {
    setProgramListener(listener == Py_None ? nullptr : listener);
  });
  module.def("run_trial", runTrial);
  module.def("tensor_memory", tensorMemory);
  module.def("describe_processor", [] {
    const graph::Processor &target = graph::hostProcessor();
    return std::tuple(llvm::sys::getHostCPUName().str(), target.triple, target.features);
  });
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
  for (auto *bind : {bindOptions, bindFrameworks, bindTranslation, bindReports, bindBuilder,
                     bindGraph, bindSegment})
    bind(module);
}
