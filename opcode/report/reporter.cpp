#include "opcode/report/reporter.h"

#include "graph/runtime/clock.h"
#include "opcode/cpython/hook.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/region.h"
#include "opcode/record/tensors.h"
#include "opcode/replay/translation.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

using graph::nanoseconds;

thread_local Reporter *running = nullptr;
/// What the listener itself calls is no step.
thread_local bool delivering = false;
PyObject *stepListener = nullptr;
Detail wanted = Detail::NewSubgraphs;

using FoundList = llvm::SmallVector<std::pair<uint32_t, PyObject *>, 8>;

/// The registers of the tensors that a segment makes and leaves behind.
llvm::SmallVector<uint32_t, 8> outputsOf(const Segment &segment) {
  llvm::SmallVector<uint32_t, 8> outputs;
  for (const Step &step : segment.steps)
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      if (segment.lastUse[leaf.target] == segment.steps.size()) outputs.push_back(leaf.target);
    });
  return outputs;
}

} // namespace

void listenToSteps(PyObject *listener, Detail detail) {
  settings.reporting = listener != Py_None;
  wanted = detail;
  Py_XSETREF(stepListener, Py_NewRef(listener));
}

Reporter *threadReporter() { return running; }

PyObject *reportStep(Translation &translation, PyObject *target,
                     llvm::function_ref<PyObject *()> call) {
  if (delivering) return call();
  std::optional<Reporter> fresh;
  Reporter &reporter = running ? *running : fresh.emplace();
  const Activity outer = reporter.current();
  Object result;
  {
    const llvm::SaveAndRestore isRunning(running, &reporter);
    const llvm::SaveAndRestore root(reporter.root, outer.path),
        context(reporter.context, outer.path);
    if (PyObject *function = describeFunction(translation, target);
        reporter.functions.insert(function).second)
      reporter.add("function", {function});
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

Reporter::Reporter() : start(nanoseconds()), timeline(start), records(makeList({})) {}

void Reporter::begin(const Activity &activity, int64_t calls) {
  timeline.begin(activity, nanoseconds(), {calls});
}

void Reporter::add(const char *kind, Objects fields) {
  check(PyList_Append(records, makeTuple({own(PyUnicode_FromString(kind)), makeTuple(fields)})));
}

void Reporter::runsPython(const Activation *activation) {
  const SavedError saved;
  begin({Part::Python, userCode, pathOf(activation)});
}

void Reporter::runsUntranslated(PyObject *target) {
  begin({Part::Python, userCode, pathOfFunction(subjectOf(target), root)});
}

/// `((register, number), ...)`, where one tensor has one number throughout the step.
Object Reporter::identify(Found tensors, bool made) {
  OwnedList rows;
  for (auto [index, tensor] : tensors) {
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

Reporter::Run::Run(Reporter &reporter, const Entry &entry, const Segment &segment,
                   const Registers &registers)
    : reporter(reporter), segment(segment) {
  if (segment.steps.empty()) return;
  reporter.begin({Part::Python, ownWork, reporter.context});
  listing = listingOf(segment, entry);
  FoundList found;
  if (wanted == Detail::Tensors)
    for (const Guard &guard : llvm::make_filter_range(segment.guards, checksInput))
      found.emplace_back(guard.holder.index, peek(guard.holder, registers));
  inputs = reporter.identify(found, false);
}

void Reporter::Run::runsStep(size_t position) const {
  const Step::Kind kind = segment.steps[position].kind;
  if (kind == Step::Check) return reporter.checksGuards();
  if (kind == Step::Host) return reporter.begin({Part::Python, ownWork, reporter.context});
  const auto site = static_cast<SiteId>(listing.firstSite + position);
  reporter.begin({Part::Framework, site, reporter.context}, 1);
}

void Reporter::Run::runsRegion(const Region &region) const {
  const size_t position = segment.steps.size() + (&region - segment.plan->regions.data());
  const auto site = static_cast<SiteId>(listing.firstSite + position);
  reporter.begin({Part::Native, site, reporter.context}, 1);
}

void Reporter::Run::ends(const Registers &registers) const {
  reporter.begin({Part::Python, ownWork, reporter.context});
  if (segment.tensorCalls == 0 || wanted == Detail::NewSubgraphs) return;
  FoundList outputs;
  if (wanted == Detail::Tensors)
    for (uint32_t index : outputsOf(segment)) outputs.emplace_back(index, registers.values[index]);
  reporter.add("subgraph",
               {integer(listing.program), Py_False, inputs, reporter.identify(outputs, true)});
}

void Reporter::ranKernels(const graph::Executable &code, llvm::ArrayRef<int64_t> times,
                          llvm::ArrayRef<int64_t> symbols) {
  const Activity around = current();
  const std::optional<SiteId> first = firstKernelOf(code);
  const std::vector<std::optional<int64_t>> traffic = code.traffic(symbols);
  for (auto [number, bytes] : llvm::enumerate(traffic)) {
    if (times[2 * number] == 0) continue;
    timeline.begin(
        {Part::Native, first ? static_cast<SiteId>(*first + number) : ownWork, around.path},
        times[2 * number], {1, bytes.value_or(0), code.flops(number, symbols)});
    timeline.begin(around, times[2 * number + 1], {0});
  }
}

void Reporter::recorded(const Entry &entry, const Segment &segment, const Tensors &tensors,
                        const Activation &first) {
  add("translation", {integer(pathOf(&first))});
  if (segment.tensorCalls == 0) return;
  FoundList inputs, outputs;
  if (wanted == Detail::Tensors) {
    const llvm::DenseMap<uint32_t, PyObject *> addresses = tensors.addresses();
    for (const Guard &guard : llvm::make_filter_range(segment.guards, checksInput))
      inputs.emplace_back(guard.holder.index, addresses.lookup(guard.holder.index));
    // What the last exit names is alive.
    for (uint32_t index : outputsOf(segment)) outputs.emplace_back(index, addresses.lookup(index));
  }
  const Object read = identify(inputs, false);
  add("subgraph",
      {integer(listingOf(segment, entry).program), Py_True, read, identify(outputs, true)});
}

void Reporter::met(const Event &event) {
  const SavedError saved;
  add("event", {integer(nanoseconds()), event.toPython()});
}

} // namespace sot
