#include "opcode/report/reporter.h"

#include "graph/runtime/clock.h"
#include "opcode/cpython/hook.h"
#include "opcode/native/cuda.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/launch.h"
#include "opcode/report/device_times.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

using graph::nanoseconds;

/// What the listener itself calls is no step.
thread_local bool delivering = false;
PyObject *stepListener = nullptr;
Detail wanted = Detail::NewSubgraphs;

llvm::SmallVector<uint32_t, 8> inputsOf(const Segment &segment) {
  llvm::SmallVector<uint32_t, 8> inputs;
  for (const Guard &guard : segment.guards)
    if (checksInput(guard)) inputs.push_back(guard.holder.index);
  return inputs;
}

/// The registers of the tensors that a segment makes and leaves behind.
llvm::SmallVector<uint32_t, 8> outputsOf(const Segment &segment) {
  llvm::SmallVector<uint32_t, 8> outputs;
  for (const Step &step : segment.steps)
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      if (segment.lastUse[leaf.target] == segment.steps.size()) outputs.push_back(leaf.target);
    });
  return outputs;
}

class Reporter final : public Profiler {
  /// Gives the time of a scope to an activity, and then goes back to the one before.
  auto interlude(const Activity &activity) {
    const Activity before = timeline.current();
    begin(activity, 1);
    return llvm::make_scope_exit([this, before] { begin(before); });
  }

public:
  /// Makes `call`, which gives a new reference or null, a step; or part of the one that is running.
  static PyObject *reportStep(Translation &translation, PyObject *target, Work call) {
    if (delivering) return call();
    std::optional<Reporter> fresh;
    Reporter &reporter = running ? static_cast<Reporter &>(*running) : fresh.emplace();
    const Activity outer = reporter.timeline.current();
    Object result;
    {
      const llvm::SaveAndRestore<Profiler *> isRunning(running, &reporter);
      const llvm::SaveAndRestore root(reporter.root, outer.path),
          context(reporter.context, outer.path);
      if (PyObject *function = describeFunction(translation, target);
          reporter.functions.insert(function).second)
        reporter.add("function", {function});
      updateDescription(translation);
      reporter.begin({Part::Python, ownWork, outer.path});
      result = Object::steal(call());
      reporter.begin(outer);
    }
    Object exception = result ? Object() : takeException();
    if (const Object listener = share(stepListener); fresh && listener != Py_None) {
      const llvm::SaveAndRestore isDelivering(delivering, true);
      const int64_t end = nanoseconds();
      const Unobserved unobserved;
      callObject(listener, {{integer(reporter.start).get(), integer(end).get(),
                             reporter.timeline.finish(end).get(), reporter.records.get()}});
    }
    if (exception) restoreException(std::move(exception));
    return result.release();
  }

  /// Null unless this thread is in a step.
  static Reporter *ofThread() { return static_cast<Reporter *>(profiler()); }

  void begin(Part part) override { begin(Activity{part}); }
  void runsPython(const Activation *activation) override {
    const SavedError saved;
    begin({Part::Python, userCode, pathOf(activation, root)});
  }
  void runsLoop(const Activation &activation) override {
    begin({Part::Native, nativeLoop, pathOf(&activation, root)}, 1);
  }
  void runsUntranslated(PyObject *target) override {
    begin({Part::Python, userCode, pathOfFunction(subjectOf(target), root)});
  }
  void looksUp(const Activation *caller) override { context = pathOf(caller, root); }
  std::unique_ptr<Run> replays(const Segment &segment, const Registers &registers) override {
    return std::make_unique<SegmentRun>(*this, segment, registers);
  }
  void during(Part part, llvm::function_ref<void()> work) override {
    const auto scope = interlude({part});
    work();
  }
  PyObject *callsFramework(PyObject *op, const Activation *caller, bool recording,
                           Work call) override {
    const auto scope =
        interlude({Part::Framework, siteOfCall(op, recording), pathOf(caller, root)});
    return call();
  }

  void ranKernels(const graph::Executable &code, llvm::ArrayRef<int64_t> times,
                  llvm::ArrayRef<int64_t> symbols) {
    const Activity around = timeline.current();
    const SiteId first = firstKernelOf(code);
    const std::vector<std::optional<int64_t>> traffic = code.traffic(symbols);
    for (auto [number, bytes] : llvm::enumerate(traffic)) {
      if (times[2 * number] == 0) continue;
      timeline.begin(
          {Part::Native, first ? static_cast<SiteId>(first + number) : ownWork, around.path},
          times[2 * number], {1, bytes.value_or(0), code.flops(number, symbols)});
      timeline.begin(around, times[2 * number + 1], {0});
    }
  }

  /// The device's time is no part of the step's, and is known only later.
  void enqueuedKernels(const graph::Executable &code, std::unique_ptr<graph::cuda::Timer> timer,
                       llvm::ArrayRef<int64_t> symbols) {
    const SiteId first = firstKernelOf(code);
    if (!first) return;
    const std::vector<std::optional<int64_t>> traffic = code.traffic(symbols);
    OwnedList kernels;
    for (auto [number, bytes] : llvm::enumerate(traffic)) {
      const Activity kernel{Part::Native, static_cast<SiteId>(first + number),
                            timeline.current().path};
      kernels.add(makeTuple({integer(kernel.key()), integer(bytes.value_or(0)),
                             integer(code.flops(number, symbols))}));
    }
    add("device", {deviceTimesReader(std::move(timer)), makeTuple(kernels)});
  }

  void recorded(const Segment &segment, const Tensors &tensors, const Activation &first) {
    add("translation", {integer(pathOf(&first, root))});
    if (segment.tensorCalls == 0) return;
    // What the last exit names is alive.
    llvm::DenseMap<uint32_t, PyObject *> addresses;
    if (wanted == Detail::Tensors) addresses = tensors.addresses();
    const Object read = identify(segment, addresses, false);
    add("subgraph",
        {integer(listingOf(segment)), Py_True, read, identify(segment, addresses, true)});
  }

  void add(const char *kind, Objects fields) {
    check(PyList_Append(records, makeTuple({own(PyUnicode_FromString(kind)), makeTuple(fields)})));
  }

private:
  class SegmentRun final : public Run {
  public:
    SegmentRun(Reporter &reporter, const Segment &segment, const Registers &registers)
        : reporter(reporter), segment(segment) {
      if (segment.steps.empty()) return;
      reporter.begin({Part::Python, ownWork, reporter.context});
      listing = listingOf(segment);
      inputs = reporter.identify(segment, registers.values, false);
    }

    void runsStep(size_t position) const override {
      const Step::Kind kind = segment.steps[position].kind;
      if (kind == Step::Check) return reporter.begin(Part::Guards);
      if (kind == Step::Host) return reporter.begin({Part::Python, ownWork, reporter.context});
      const auto site = static_cast<SiteId>(listing + position);
      reporter.begin({Part::Framework, site, reporter.context}, 1);
    }

    void runsRegion(const Region &region) const override {
      const size_t position = segment.steps.size() + region.number;
      const auto site = static_cast<SiteId>(listing + position);
      reporter.begin({Part::Native, site, reporter.context}, 1);
    }

    void ends(const Registers &registers) const override {
      reporter.begin({Part::Python, ownWork, reporter.context});
      if (segment.tensorCalls == 0 || wanted == Detail::NewSubgraphs) return;
      reporter.add("subgraph", {integer(listing), Py_False, inputs,
                                reporter.identify(segment, registers.values, true)});
    }

  private:
    Reporter &reporter;
    const Segment &segment;
    SiteId listing = 0;
    Object inputs;
  };

  void begin(const Activity &activity, int64_t calls = 0) {
    timeline.begin(activity, nanoseconds(), {calls});
  }
  /// `((register, number), ...)` for a segment's inputs, or for what it has `made`. One tensor has
  /// one number throughout the step.
  template <typename Values>
  Object identify(const Segment &segment, Values &byRegister, bool made) {
    if (wanted != Detail::Tensors) return makeTuple({});
    OwnedList rows;
    for (uint32_t index : made ? outputsOf(segment) : inputsOf(segment)) {
      PyObject *tensor = byRegister[index];
      if (!tensor) continue;
      Identity &identity = identities[tensor];
      if (made || identity.number == 0) identity = {++identified, made ? share(tensor) : Object()};
      rows.add(makeTuple({integer(index), integer(identity.number)}));
    }
    std::vector<Object> unused;
    for (auto entry = identities.begin(); entry != identities.end(); ++entry)
      if (entry->second.held && Py_REFCNT(entry->second.held.get()) == 1) {
        unused.push_back(std::move(entry->second.held));
        identities.erase(entry);
      }
    return makeTuple(rows);
  }

  int64_t start = nanoseconds();
  Timeline timeline{start};
  PathId root = 0, context = 0;
  Object records = makeList({});
  llvm::SmallDenseSet<PyObject *, 2> functions;

  struct Identity {
    int64_t number = 0;
    Object held; ///< What a subgraph made is kept while others use it, so its address is its own.
  };
  llvm::DenseMap<PyObject *, Identity> identities;
  int64_t identified = 0;
};

class ReportObserver final : public Observer {
  void recorded(const Segment &segment, const Recorder &recorder,
                const Activation &first) override {
    if (Reporter *reporter = Reporter::ofThread())
      reporter->recorded(segment, recorder.tensors, first);
  }

  void met(const Translation &translation, const Event &event, bool isNews) override {
    const SavedError saved;
    if (translation.description) updateDescription(translation);
    if (Reporter *reporter = Reporter::ofThread(); reporter && isNews)
      reporter->add("event", {integer(nanoseconds()), event.toPython()});
  }
};

void reportKernels(const graph::Executable &code, llvm::ArrayRef<int64_t> times,
                   llvm::ArrayRef<int64_t> symbols) {
  if (Reporter *reporter = Reporter::ofThread()) reporter->ranKernels(code, times, symbols);
}

void reportDeviceKernels(const graph::Executable &code, std::unique_ptr<graph::cuda::Timer> timer,
                         llvm::ArrayRef<int64_t> symbols) {
  if (Reporter *reporter = Reporter::ofThread())
    reporter->enqueuedKernels(code, std::move(timer), symbols);
}

} // namespace

void listenToSteps(PyObject *listener, Detail detail) {
  static ReportObserver observer;
  settings.reporting = listener != Py_None;
  observer.setListening(settings.reporting);
  Profiler::profileCall = Reporter::reportStep;
  kernelObserver = settings.reporting ? reportKernels : nullptr;
  deviceObserver = settings.reporting ? reportDeviceKernels : nullptr;
  wanted = detail;
  Py_XSETREF(stepListener, Py_NewRef(listener));
}

} // namespace sot
