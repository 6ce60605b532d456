#include "graph/runtime/program.h"

#include "graph/cpu/library_call.h"
#include "graph/cpu/processor.h"
#include "graph/fusion/fuse.h"
#include "graph/ops/operation_sizes.h"
#include "graph/passes/passes.h"
#include "graph/runtime/arena.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <atomic>
#include <cmath>
#include <functional>
#include <unordered_map>

namespace sot::graph {
namespace {

/// Far beyond any real memory, and low enough that sums of byte counts cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 48;

Dim bytesOf(const Temporary &temporary) { return temporary.elements * itemSize(temporary.dtype); }

/// Gives each temporary a slot that is free from its first launch to its last.
std::vector<uint32_t> assignSlots(const Graph &graph, llvm::ArrayRef<Temporary> temporaries,
                                  llvm::ArrayRef<Call> calls) {
  auto forEachUse = [&](llvm::function_ref<void(size_t launch, unsigned temporary)> visit) {
    for (auto [launch, call] : llvm::enumerate(calls))
      for (const Parameter &parameter : call.parameters)
        if (parameter.kind == Parameter::Pointer && parameter.buffer.kind == BufferRef::Temporary)
          visit(launch, parameter.buffer.index);
  };
  std::vector<size_t> lastUse(temporaries.size());
  forEachUse([&](size_t launch, unsigned temporary) { lastUse[temporary] = launch; });

  struct Slot {
    double bytes;
    size_t busyUntil;
  };
  std::vector<Slot> slots;
  std::vector<uint32_t> assigned(temporaries.size(), UINT32_MAX);
  forEachUse([&](size_t launch, unsigned temporary) {
    if (assigned[temporary] != UINT32_MAX) return;
    const double bytes = graph.estimate(bytesOf(temporaries[temporary]));
    auto misfit = [&](const Slot &slot) {
      return slot.busyUntil < launch ? std::abs(slot.bytes - bytes) : HUGE_VAL;
    };
    auto best = llvm::min_element(
        slots, [&](const Slot &a, const Slot &b) { return misfit(a) < misfit(b); });
    // A small temporary must not hold up a big slot.
    if (best == slots.end() || best->busyUntil >= launch ||
        best->bytes > 4 * bytes + Arena::kAlignment)
      best = slots.insert(slots.end(), {0, 0});
    *best = {std::max(best->bytes, bytes), lastUse[temporary]};
    assigned[temporary] = best - slots.begin();
  });
  return assigned;
}

/// Short ranges of an inner loop would walk memory in narrow columns.
int64_t leastPolledRange(const Kernel &kernel) {
  constexpr int64_t kLongRow = 1024;
  const bool cutsRows = kernel.sharedLoop && kernel.loops[*kernel.sharedLoop].children().empty() &&
                        !llvm::is_contained(kernel.loops[0].children(), *kernel.sharedLoop);
  return cutsRows ? kLongRow : 1;
}

struct DimHash {
  size_t operator()(const Dim &dim) const { return dim.hash(); }
};

} // namespace

Executable::Program::Program(Graph graph, Target options) : floatTraps(options.floatTraps) {
  verify(graph);
  if (!floatTraps) graph.kept.clear();
  for (const Graph::Store &store : graph.stores)
    if (const auto place = memRefInInput(graph, store.target))
      writtenInputs.push_back(place->buffer.index);
  operationSizes = graph::operationSizes(graph);
  optimize(graph);
  verify(graph);
  graphText = print(graph);

  const Fusion fusion = fuse(graph, floatTraps);
  undoBegin = fusion.undoBegin;
  commitBegin = fusion.commitBegin;
  conditions = fusion.conditions;
  summaries = summarize(graph, fusion);
  static std::atomic<uint64_t> made;
  serial = ++made;
  std::vector<Kernel> kernels;
  std::vector<Call> calls;
  kernels.reserve(fusion.nests.size());
  for (const Nest &nest : fusion.nests) {
    code.emplace_back();
    Launch &launch = launches.emplace_back();
    launch.isLibraryCall = nest.routine.has_value();
    launch.writesInput = llvm::any_of(nest.statements, std::mem_fn(&Statement::writesInput));
    if (nest.routine) {
      BoundLibraryCall routine = bindLibraryCall(*nest.routine);
      code.back() = routine.code;
      calls.push_back(std::move(routine.call));
      if (routine.epilogue) kernels.push_back(std::move(*routine.epilogue));
      continue;
    }
    Kernel &kernel = kernels.emplace_back(schedule(nest, graph));
    vectorize(kernel, graph,
              options.vectorBytes ? options.vectorBytes : hostProcessor().vectorBytes);
    addPrefetches(kernel, graph);
    calls.push_back(bindParameters(kernel));
    launch.leastPolledRange = leastPolledRange(kernel);
  }
  // The last stage takes over the memory of the backups.
  cancellableEnd = undoBegin;
  if (undoBegin == commitBegin)
    while (cancellableEnd < launches.size() && !launches[cancellableEnd++].writesInput) continue;
  const auto compiled = compileKernels(kernels, floatTraps, options.maxKernels);
  auto next = compiled.begin();
  for (auto [nest, machineCode] : llvm::zip(fusion.nests, code)) {
    if (!nest.routine)
      machineCode = *next++;
    else if (nest.routine->epilogue)
      epilogues.push_back(*next++);
  }

  std::unordered_map<Dim, SizeId, DimHash> known;
  auto sizeId = [&](const Dim &value) {
    const auto [entry, isNew] = known.try_emplace(value, sizes.size());
    if (isNew) sizes.push_back(value);
    return entry->second;
  };
  const std::vector<uint32_t> slotOf = assignSlots(graph, fusion.temporaries, calls);
  for (auto [temporary, slot] : llvm::zip(fusion.temporaries, slotOf)) {
    if (slot == UINT32_MAX) continue;
    if (slot >= slots.size()) slots.resize(slot + 1);
    if (const SizeId bytes = sizeId(bytesOf(temporary)); !llvm::is_contained(slots[slot], bytes))
      slots[slot].push_back(bytes);
  }
  uint32_t nextEpilogue = 0;
  for (auto [launch, call, machineCode] : llvm::zip(launches, calls, code)) {
    launch.function = machineCode->function;
    launch.extent = sizeId(call.extent);
    launch.work = sizeId(call.work);
    launch.scratchBytes = sizeId(call.scratchBytes);
    launch.granule = call.granule;
    for (const Parameter &parameter : call.parameters) {
      Argument argument{static_cast<Argument::Kind>(parameter.buffer.kind), parameter.buffer.index,
                        sizeId(parameter.value)};
      if (argument.kind == Argument::Slot) argument.index = slotOf[argument.index];
      if (parameter.kind != Parameter::Pointer)
        argument.kind = parameter.kind == Parameter::Integer ? Argument::Integer : Argument::Scalar;
      if (parameter.kind == Parameter::Code)
        argument = {Argument::Epilogue, nextEpilogue++, argument.value};
      launch.arguments.push_back(argument);
    }
    maxArguments = std::max(maxArguments, launch.arguments.size());
    kernelIds.push_back(machineCode->id);
  }
  for (auto [number, call] : llvm::enumerate(calls))
    traffic.emplace_back(graph, fusion, number, call);
  if (Frame frame; measure({}, frame)) fixedFrame = std::move(frame);
}

bool Executable::Program::measure(llvm::ArrayRef<int64_t> symbols, Frame &frame) const {
  for (const Condition &condition : conditions)
    if (!condition.holds(symbols)) return false;
  for (const Dim &size : sizes) {
    const auto value = size.evaluate(symbols);
    if (!value) return false;
    frame.sizes.push_back(*value);
  }
  auto atLeast = [&](int64_t bytes, SizeId size) {
    return std::max(bytes, std::min(frame.sizes[size], kMaxBytes));
  };
  for (const auto &slot : slots) {
    int64_t bytes = 0;
    for (SizeId size : slot) bytes = atLeast(bytes, size);
    frame.slotOffsets.push_back(frame.slotBytes);
    bytes = static_cast<int64_t>(llvm::alignTo(bytes, Arena::kAlignment));
    frame.slotBytes = std::min(frame.slotBytes + bytes, kMaxBytes);
  }
  for (const Launch &launch : launches)
    frame.scratchBytes = atLeast(frame.scratchBytes, launch.scratchBytes);
  return true;
}

} // namespace sot::graph
