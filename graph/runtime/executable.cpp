#include "graph/runtime/executable.h"

#include "graph/runtime/arena.h"
#include "graph/runtime/argument_value.h"
#include "graph/runtime/clock.h"
#include "graph/runtime/cuda/enqueue.h"
#include "graph/runtime/float_flags.h"
#include "graph/runtime/small_buffer.h"
#include "graph/runtime/team.h"
#include "graph/runtime/threads.h"

#include <algorithm>
#include <atomic>

namespace sot::graph {
namespace {

/// Below this much work, waking other threads takes longer than it saves.
constexpr int64_t kMinSharedWork = int64_t{1} << 18;

} // namespace

/// One call of `Executable::run`.
class Executable::Run {
public:
  Run(const Executable &executable, const int64_t *sizes, const Arguments &arguments)
      : executable_(executable), table_(executable.program_.table), sizes_(sizes),
        arguments_(arguments), traps_(table_.floatTraps ? arguments.traps : 0),
        threads_(std::clamp(arguments.threads, 1, kMaxThreads)), cancellation_(arguments.cancelled),
        parameters_(executable.maxArguments_),
        arena_(sizes[table_.slotBytes] + sizes[table_.scratchBytes] * threads_) {}

  bool execute() {
    if (table_.undoBegin > 0) {
      if (traps_ != 0) clearTraps(traps_);
      const size_t reached =
          launch(0, table_.undoBegin - (arguments_.needsNoResult && endsInResult() ? 1 : 0));
      if (hasFailed() || cancellation_.happened()) {
        undo(reached);
        return false;
      }
    }
    launch(table_.commitBegin, table_.launches.size());
    return !cancellation_.happened();
  }

private:
  using Argument = LaunchTable::Argument;
  using Launch = LaunchTable::Launch;

  int64_t valueOf(const Argument &argument) const {
    if (argument.kind != Argument::Code)
      return graph::valueOf(argument, sizes_, arguments_, arena_.data());
    return reinterpret_cast<intptr_t>(executable_.program_.code[argument.index]->function);
  }

  /// Whether the last launch is a library kernel's, and writes the first output.
  bool endsInResult() const {
    const Launch &last = table_.launches.back();
    const auto out = std::ranges::find_if(
        last.arguments, [](const Argument &each) { return each.kind != Argument::Integer; });
    return table_.undoBegin == table_.launches.size() && last.isLibraryCall &&
           out->kind == Argument::Output && out->index == 0;
  }

  bool hasFailed() const { return failed_ || (traps_ != 0 && (raisedTraps() & traps_) != 0); }
  std::byte *scratch() const { return arena_.data() + sizes_[table_.slotBytes]; }

  /// Stops only if the run is cancelled, and returns the first launch that it has not begun.
  size_t launch(size_t first, size_t last) {
    for (size_t position = first; position < last; ++position) {
      const Launch &entry = table_.launches[position];
      const bool isCancellable = arguments_.cancelled && position < executable_.cancellableEnd_;
      if (isCancellable && isCancelledBefore(entry)) return position;
      if (arguments_.times) [[unlikely]]
        arguments_.times[2 * position] = nanoseconds();
      function_ = executable_.functions_[position];
      failed_ |= !launchOne(entry, isCancellable && !entry.writesInput);
      if (arguments_.times) [[unlikely]]
        arguments_.times[2 * position + 1] = nanoseconds();
      if (arguments_.failedLaunch && position < table_.undoBegin && !*arguments_.failedLaunch &&
          hasFailed()) [[unlikely]]
        *arguments_.failedLaunch = position;
    }
    return last;
  }

  void undo(size_t reached) {
    size_t first = table_.undoBegin;
    for (size_t position = reached; position < table_.undoBegin; ++position)
      first += table_.launches[position].writesInput;
    launch(first, table_.commitBegin);
  }

  bool isCancelledBefore(const Launch &entry) {
    workBeforePoll_ -= sizes_[entry.work];
    if (workBeforePoll_ > 0) [[likely]]
      return false;
    workBeforePoll_ = kMinSharedWork;
    return cancellation_.poll(0);
  }

  bool launchOne(const Launch &entry, bool mayStop) {
    int64_t *parameter = parameters_.data();
    for (const Argument &argument : entry.arguments) *parameter++ = valueOf(argument);
    const int64_t work = sizes_[entry.work], extent = sizes_[entry.extent];
    if (work < kMinSharedWork && !entry.isLibraryCall) [[likely]]
      return function_(parameters_.data(), 0, extent, scratch()) == 0;
    return launchWithTeam(entry, work, extent, mayStop);
  }

  [[gnu::noinline]] bool launchWithTeam(const Launch &entry, int64_t work, int64_t extent,
                                        bool mayStop) {
    Team team{work >= kMinSharedWork ? threads_ : 1, scratch(), sizes_[table_.scratchBytes], traps_,
              arguments_.openMp};
    if (mayStop && work > kWorkBetweenPolls) {
      team.cancellation = &cancellation_;
      team.polls = work / kWorkBetweenPolls + 1;
      // Whatever comes next must learn how this ended.
      workBeforePoll_ = 0;
    }
    if (entry.isLibraryCall) return function_(parameters_.data(), 0, 0, &team) == 0;
    if ((team.threads > 1 || team.cancellation) && extent > entry.granule)
      return launchInPieces(entry, extent, team);
    return function_(parameters_.data(), 0, extent, team.memory) == 0;
  }

  bool launchInPieces(const Launch &entry, int64_t extent, const Team &team) {
    constexpr int64_t kPiecesPerThread = 8;
    const int64_t granules = (extent + entry.granule - 1) / entry.granule;
    const int64_t pieces = std::max(team.threads > 1 ? kPiecesPerThread * team.threads : 1,
                                    std::min(team.polls, extent / entry.leastPolledRange));
    const int64_t piece = (granules + pieces - 1) / pieces * entry.granule;
    return team.share((extent + piece - 1) / piece, 2, [&](int64_t begin, int64_t end, int worker) {
      return function_(parameters_.data(), begin * piece, std::min(end * piece, extent),
                       team.scratch(worker)) == 0;
    });
  }

  const Executable &executable_;
  const LaunchTable &table_;
  const int64_t *sizes_;
  const Arguments &arguments_;
  unsigned traps_;
  int threads_;
  bool failed_ = false;
  Cancellation cancellation_;
  /// A small run never polls.
  int64_t workBeforePoll_ = kMinSharedWork;
  /// The present launch.
  KernelFunction function_ = nullptr;
  SmallBuffer parameters_;
  Arena arena_;
};

Executable::Executable(Program program)
    : program_(std::move(program)), fixedSizes_(program_.table.sizes.steps.size()),
      cancellableEnd_(program_.table.undoBegin) {
  static std::atomic<uint64_t> made;
  serial_ = ++made;
  const LaunchTable &table = program_.table;
  for (const LaunchTable::Launch &launch : table.launches) {
    functions_.push_back(program_.code[launch.code]->function);
    kernelIds_.push_back(program_.code[launch.code]->id);
    maxArguments_ = std::max(maxArguments_, launch.arguments.size());
  }
  // The last stage takes over the memory of the backups.
  if (table.undoBegin == table.commitBegin)
    while (cancellableEnd_ < table.launches.size() &&
           !table.launches[cancellableEnd_++].writesInput)
      continue;
  if (!measure({}, fixedSizes_.data())) fixedSizes_.clear();
}

/// Returns false if the symbols are not acceptable.
bool Executable::measure(List<int64_t> symbols, int64_t *sizes) const {
  const LaunchTable &table = program_.table;
  auto isZero = [&](LaunchTable::SizeId id) { return sizes[id] == 0; };
  return table.sizes.evaluate(symbols, sizes) && std::ranges::all_of(table.zeros, isZero) &&
         std::ranges::none_of(table.nonZeros, isZero) &&
         std::ranges::all_of(table.nonNegatives, [&](auto id) { return sizes[id] >= 0; });
}

bool Executable::run(const Arguments &arguments) const {
  auto start = [&](const int64_t *sizes) {
    if (device() == Device::Cuda) [[unlikely]]
      return cuda::enqueue(program_, sizes, arguments);
    return Run(*this, sizes, arguments).execute();
  };
  if (!fixedSizes_.empty()) return start(fixedSizes_.data());
  SmallBuffer sizes(program_.table.sizes.steps.size());
  return measure(arguments.symbols, sizes.data()) && start(sizes.data());
}

bool Executable::writesInput(unsigned input) const {
  return std::ranges::count(program_.table.writtenInputs, input) != 0;
}

int64_t Executable::work(List<int64_t> symbols) const {
  return program_.table.work.evaluate(symbols).value_or(INT64_MAX);
}

int64_t Executable::largestOperation(List<int64_t> symbols) const {
  return program_.table.largestOperation.evaluate(symbols).value_or(0);
}

int64_t Executable::multiplications(List<int64_t> symbols) const {
  return program_.table.multiplications.evaluate(symbols).value_or(0);
}

int64_t Executable::arenaBytes(List<int64_t> symbols) const {
  SmallBuffer sizes(program_.table.sizes.steps.size());
  return measure(symbols, sizes.data()) ? sizes.data()[program_.table.slotBytes] : 0;
}

std::vector<int64_t> Executable::blocks(List<int64_t> symbols) const {
  SmallBuffer sizes(program_.table.sizes.steps.size());
  std::vector<int64_t> counts;
  if (measure(symbols, sizes.data()))
    for (const LaunchTable::Launch &launch : program_.table.launches)
      counts.push_back(sizes.data()[launch.extent]);
  return counts;
}

std::vector<std::optional<int64_t>> Executable::traffic(List<int64_t> symbols) const {
  std::vector<std::optional<int64_t>> bytes(summaries().size());
  for (size_t position = 0; position < bytes.size(); ++position)
    if (position < program_.table.undoBegin || position >= program_.table.commitBegin)
      bytes[position] = summaries()[position].bytes.evaluate(symbols).value_or(0);
  return bytes;
}

int64_t Executable::flops(size_t launch, List<int64_t> symbols) const {
  return summaries()[launch].flops.evaluate(symbols).value_or(0);
}

std::string Executable::describe() const {
  std::string text = program_.notes.text;
  for (size_t number = 0; number < program_.code.size(); ++number)
    if (const std::string &body = program_.code[number]->text; !body.empty())
      text += "\nfunc @kernel" + std::to_string(number) + body;
  return text;
}

} // namespace sot::graph
