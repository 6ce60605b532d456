#include "graph/executable.h"

#include "graph/runtime/arena.h"
#include "graph/runtime/clock.h"
#include "graph/runtime/float_flags.h"
#include "graph/runtime/program.h"
#include "graph/runtime/team.h"
#include "graph/runtime/threads.h"

#include <fmt/format.h>
#include <llvm/ADT/DenseMap.h>

#include <bit>
#include <stdexcept>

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
        threads_(std::clamp(arguments.threads, 1, kMaxThreads)),
        arena_(frame.slotBytes + frame.scratchBytes * threads_) {
    parameters_.resize_for_overwrite(program.maxArguments);
  }

  bool execute() {
    if (program_.undoBegin > 0) {
      if (traps_ != 0) clearTraps(traps_);
      const bool failed = launch(0, program_.undoBegin);
      if (failed || (traps_ != 0 && (raisedTraps() & traps_) != 0)) {
        launch(program_.undoBegin, program_.commitBegin);
        return false;
      }
    }
    launch(program_.commitBegin, program_.launches.size());
    return true;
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

  /// Tells whether something failed. It runs on regardless, so that the undo stage finds every
  /// backup.
  bool launch(size_t first, size_t last) {
    if (!arguments_.times) [[likely]]
      return launchUntimed(first, last);
    bool failed = false;
    for (size_t position = first; position < last; ++position) {
      arguments_.times[2 * position] = nanoseconds();
      failed |= launchUntimed(position, position + 1);
      arguments_.times[2 * position + 1] = nanoseconds();
    }
    return failed;
  }

  bool launchUntimed(size_t first, size_t last) {
    bool failed = false;
    for (const Program::Launch &entry :
         llvm::ArrayRef(program_.launches).slice(first, last - first)) {
      int64_t *parameter = parameters_.data();
      for (const Program::Argument &argument : entry.arguments) *parameter++ = valueOf(argument);
      Team team{frame_.sizes[entry.work] >= kMinSharedWork ? threads_ : 1,
                arena_.data() + frame_.slotBytes, frame_.scratchBytes, traps_};
      const int64_t extent = frame_.sizes[entry.extent];
      if (entry.isRoutine)
        failed |= entry.function(parameters_.data(), 0, 0, &team) != 0;
      else if (team.threads > 1 && extent > entry.granule)
        failed |= !launchShared(entry, extent, team);
      else
        failed |= entry.function(parameters_.data(), 0, extent, team.memory) != 0;
    }
    return failed;
  }

  bool launchShared(const Program::Launch &entry, int64_t extent, const Team &team) {
    constexpr int64_t kPiecesPerThread = 8;
    const int64_t granules = (extent + entry.granule - 1) / entry.granule;
    const int64_t pieces = kPiecesPerThread * team.threads;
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
  llvm::SmallVector<int64_t, 64> parameters_;
  Arena arena_;
};

Executable::Executable(std::unique_ptr<const Program> program) : program_(std::move(program)) {}
Executable::~Executable() = default;

std::unique_ptr<Executable> Executable::compile(Graph graph, CompileOptions options) {
  try {
    return std::unique_ptr<Executable>(
        new Executable(std::make_unique<Program>(std::move(graph), options)));
  } catch (const std::invalid_argument &error) {
    throw std::runtime_error(error.what());
  }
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

llvm::ArrayRef<uint64_t> Executable::kernelIds() const { return program_->kernelIds; }

std::vector<std::optional<int64_t>> Executable::traffic(llvm::ArrayRef<int64_t> symbols) const {
  std::vector<std::optional<int64_t>> bytes(program_->traffic.size());
  for (auto [position, traffic] : llvm::enumerate(program_->traffic))
    if (position < program_->undoBegin || position >= program_->commitBegin)
      bytes[position] = traffic.bytes(symbols);
  return bytes;
}

const std::vector<NestSummary> &Executable::summaries() const { return program_->summaries; }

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
      if (argument.kind == Program::Argument::Integer && launch.isRoutine) continue;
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
