#include "graph/runtime/executable.h"

#include "graph/runtime/arena.h"
#include "graph/runtime/clock.h"
#include "graph/runtime/float_flags.h"
#include "graph/runtime/program.h"
#include "graph/runtime/team.h"
#include "graph/runtime/threads.h"

#include <fmt/format.h>
#include <llvm/ADT/DenseMap.h>

#include <bit>
#include <cerrno>
#include <stdexcept>
#include <sys/mman.h>

namespace sot::graph {
namespace {

/// Below this much work, waking other threads takes longer than it saves.
constexpr int64_t kMinSharedWork = int64_t{1} << 18;

int64_t addressOf(const void *pointer) { return reinterpret_cast<intptr_t>(pointer); }

} // namespace

/// One call of `Executable::run`.
class Executable::Run {
public:
  Run(const Program &program, const Program::Frame &frame, const Arguments &arguments)
      : program_(program), frame_(frame), arguments_(arguments),
        traps_(program.floatTraps ? arguments.traps : 0),
        threads_(std::clamp(arguments.threads, 1, kMaxThreads)), cancellation_(arguments.cancelled),
        arena_(frame.slotBytes + frame.scratchBytes * threads_) {
    parameters_.resize_for_overwrite(program.maxArguments);
  }

  bool execute() {
    if (program_.undoBegin > 0) {
      if (traps_ != 0) clearTraps(traps_);
      const size_t reached = launch(0, program_.undoBegin);
      if (failed_ || cancellation_.happened() || (traps_ != 0 && (raisedTraps() & traps_) != 0)) {
        undo(reached);
        return false;
      }
    }
    launch(program_.commitBegin, program_.launches.size());
    return !cancellation_.happened();
  }

private:
  int64_t valueOf(const Program::Argument &argument) const {
    const int64_t value = frame_.sizes[argument.value];
    switch (argument.kind) {
    case Program::Argument::Input: return addressOf(arguments_.inputs[argument.index]) + value;
    case Program::Argument::Output: return addressOf(arguments_.outputs[argument.index]) + value;
    case Program::Argument::Slot:
      return addressOf(arena_.data()) + frame_.slotOffsets[argument.index] + value;
    case Program::Argument::Scalar:
      return std::bit_cast<int64_t>(arguments_.scalars[argument.index]);
    case Program::Argument::Epilogue:
      return reinterpret_cast<intptr_t>(program_.epilogues[argument.index]->function);
    default: return value;
    }
  }

  /// Stops only if the run is cancelled, and returns the first launch that it has not begun.
  size_t launch(size_t first, size_t last) {
    for (size_t position = first; position < last; ++position) {
      const Program::Launch &entry = program_.launches[position];
      const bool isCancellable = arguments_.cancelled && position < program_.cancellableEnd;
      if (isCancellable && isCancelledBefore(entry)) return position;
      if (arguments_.times) [[unlikely]]
        arguments_.times[2 * position] = nanoseconds();
      failed_ |= !launchOne(entry, isCancellable && !entry.writesInput);
      if (arguments_.times) [[unlikely]]
        arguments_.times[2 * position + 1] = nanoseconds();
    }
    return last;
  }

  /// The undo stage has a launch for each one that wrote, in reverse order.
  void undo(size_t reached) {
    size_t first = program_.undoBegin;
    for (size_t position = reached; position < program_.undoBegin; ++position)
      first += program_.launches[position].writesInput;
    launch(first, program_.commitBegin);
  }

  bool isCancelledBefore(const Program::Launch &entry) {
    workBeforePoll_ -= frame_.sizes[entry.work];
    if (workBeforePoll_ > 0) [[likely]]
      return false;
    workBeforePoll_ = kMinSharedWork;
    return cancellation_.poll(0);
  }

  bool launchOne(const Program::Launch &entry, bool mayStop) {
    int64_t *parameter = parameters_.data();
    for (const Program::Argument &argument : entry.arguments) *parameter++ = valueOf(argument);
    const int64_t work = frame_.sizes[entry.work], extent = frame_.sizes[entry.extent];
    if (work < kMinSharedWork && !entry.isLibraryCall) [[likely]]
      return entry.function(parameters_.data(), 0, extent, arena_.data() + frame_.slotBytes) == 0;
    return launchWithTeam(entry, work, extent, mayStop);
  }

  [[gnu::noinline]] bool launchWithTeam(const Program::Launch &entry, int64_t work, int64_t extent,
                                        bool mayStop) {
    Team team{work >= kMinSharedWork ? threads_ : 1, arena_.data() + frame_.slotBytes,
              frame_.scratchBytes, traps_, arguments_.openMp};
    if (mayStop && work > kWorkBetweenPolls) {
      team.cancellation = &cancellation_;
      team.polls = work / kWorkBetweenPolls + 1;
      // Whatever comes next must learn how this ended.
      workBeforePoll_ = 0;
    }
    if (entry.isLibraryCall) return entry.function(parameters_.data(), 0, 0, &team) == 0;
    if ((team.threads > 1 || team.cancellation) && extent > entry.granule)
      return launchInPieces(entry, extent, team);
    return entry.function(parameters_.data(), 0, extent, team.memory) == 0;
  }

  bool launchInPieces(const Program::Launch &entry, int64_t extent, const Team &team) {
    constexpr int64_t kPiecesPerThread = 8;
    const int64_t granules = (extent + entry.granule - 1) / entry.granule;
    const int64_t pieces = std::max(team.threads > 1 ? kPiecesPerThread * team.threads : 1,
                                    std::min(team.polls, extent / entry.leastPolledRange));
    const int64_t piece = (granules + pieces - 1) / pieces * entry.granule;
    return team.share((extent + piece - 1) / piece, 2, [&](int64_t begin, int64_t end, int worker) {
      return entry.function(parameters_.data(), begin * piece, std::min(end * piece, extent),
                            team.scratch(worker)) == 0;
    });
  }

  const Program &program_;
  const Program::Frame &frame_;
  const Arguments &arguments_;
  unsigned traps_;
  int threads_;
  bool failed_ = false;
  Cancellation cancellation_;
  /// A small run never polls.
  int64_t workBeforePoll_ = kMinSharedWork;
  llvm::SmallVector<int64_t, 64> parameters_;
  Arena arena_;
};

Executable::Executable(std::unique_ptr<const Program> program) : program_(std::move(program)) {}
Executable::~Executable() = default;

std::unique_ptr<Executable> Executable::compile(Graph graph, Target options) {
  try {
    return std::unique_ptr<Executable>(
        new Executable(std::make_unique<Program>(std::move(graph), options)));
  } catch (const std::invalid_argument &error) {
    throw std::runtime_error(error.what());
  }
}

bool Executable::isPermitted() {
  // Running out of memory is another matter, which compiling reports.
  void *page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return true;
  const bool permitted = mprotect(page, 1, PROT_READ | PROT_EXEC) == 0 || errno == ENOMEM;
  munmap(page, 1);
  return permitted;
}

bool Executable::run(const Arguments &arguments) const {
  const Program &program = *program_;
  if (program.fixedFrame) return Run(program, *program.fixedFrame, arguments).execute();
  Program::Frame frame;
  return program.measure(arguments.symbols, frame) && Run(program, frame, arguments).execute();
}

bool Executable::writesInput(unsigned input) const {
  return llvm::is_contained(program_->writtenInputs, input);
}

int64_t Executable::work(llvm::ArrayRef<int64_t> symbols) const {
  int64_t total = 0;
  for (const Program::Launch &launch : program_->launches)
    if (__builtin_add_overflow(
            total, program_->sizes[launch.work].evaluate(symbols).value_or(INT64_MAX), &total))
      return INT64_MAX;
  return total;
}

int64_t Executable::largestOperation(llvm::ArrayRef<int64_t> symbols) const {
  int64_t largest = 0;
  for (const Dim &size : program_->operationSizes)
    largest = std::max(largest, size.evaluate(symbols).value_or(0));
  return largest;
}

const std::vector<uint64_t> &Executable::kernelIds() const { return program_->kernelIds; }

std::vector<std::optional<int64_t>> Executable::traffic(llvm::ArrayRef<int64_t> symbols) const {
  std::vector<std::optional<int64_t>> bytes(program_->traffic.size());
  for (auto [position, traffic] : llvm::enumerate(program_->traffic))
    if (position < program_->undoBegin || position >= program_->commitBegin)
      bytes[position] = traffic.bytes(symbols);
  return bytes;
}

const std::vector<NestSummary> &Executable::summaries() const { return program_->summaries; }

int64_t Executable::flops(size_t launch, llvm::ArrayRef<int64_t> symbols) const {
  return program_->summaries[launch].flops.evaluate(symbols).value_or(0);
}

uint64_t Executable::serial() const { return program_->serial; }

std::string Executable::describe() const {
  constexpr const char *kKinds[] = {"input", "output", "slot", "", "scalar", ""};
  const Program &program = *program_;
  std::string text = program.graphText, bodies;
  llvm::DenseMap<const MachineCode *, unsigned> numbers;
  auto nameOf = [&](const MachineCode &code) {
    const auto [entry, isNew] = numbers.try_emplace(&code, numbers.size());
    if (isNew) bodies += fmt::format("\nkernel{}:\n{}", entry->second, code.text);
    return fmt::format("kernel{}", entry->second);
  };
  for (auto [position, launch, code] : llvm::enumerate(program.launches, program.code)) {
    const std::string name = nameOf(*code);
    std::vector<std::string> arguments;
    for (const Program::Argument &argument : launch.arguments) {
      const Dim &value = program.sizes[argument.value];
      const std::string base = fmt::format("{}{}", kKinds[argument.kind], argument.index);
      // A routine's sizes and strides are many, and the graph shows them.
      if (argument.kind == Program::Argument::Integer && launch.isLibraryCall) continue;
      if (argument.kind == Program::Argument::Integer)
        arguments.push_back(value.str());
      else if (argument.kind == Program::Argument::Epilogue)
        arguments.push_back("then " + nameOf(*program.epilogues[argument.index]));
      else
        arguments.push_back(value == 0 ? base : base + " + " + value.str());
    }
    const bool undoes = position >= program.undoBegin && position < program.commitBegin;
    text += fmt::format("{}{}{}({})\n", position == 0 ? "\n" : "", undoes ? "on failure: " : "",
                        name, fmt::join(arguments, ", "));
  }
  return text + bodies;
}

} // namespace sot::graph
