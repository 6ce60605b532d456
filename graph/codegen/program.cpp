#include "graph/codegen/launch_plan.h"
#include "graph/ir/formula_builder.h"
#include "graph/runtime/arena.h"
#include "graph/runtime/library/kernels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/xxhash.h>

#include <cmath>
#include <stdexcept>
#include <unordered_map>

namespace sot::graph {
namespace {

/// Far beyond any real memory, and low enough that sums of byte counts cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 48;

/// A part of the arena, in which Locals of the entry take turns.
struct Slot {
  double typicalBytes = 0;
  size_t busyUntil = 0;
  Shape bytes;
  LaunchTable::SizeId offset = 0;
};

class ProgramMaker {
public:
  ProgramMaker(const Module &module, const LaunchPlan &plan,
               llvm::ArrayRef<std::shared_ptr<const MachineCode>> code)
      : module_(module), entry_(module.functions.back()), plan_(plan), code_(code),
        slotOf_(entry_.operations.size(), kNoSlot) {}

  Program run() && {
    LaunchTable &table = program_.table;
    for (const Condition &condition : module_.conditions) {
      auto &list = condition.relation == Condition::Zero      ? table.zeros
                   : condition.relation == Condition::NonZero ? table.nonZeros
                                                              : table.nonNegatives;
      list.push_back(sizes_.add(condition.value));
    }
    assignSlots();
    table.slotBytes = table.scratchBytes = sizes_.add(0);
    for (Slot &slot : slots_) {
      slot.offset = table.slotBytes;
      const auto padded =
          sizes_.add(Formula::Add, greatest(slot.bytes), sizes_.add(Arena::kAlignment - 1));
      const auto lines = sizes_.add(Formula::Div, padded, sizes_.add(Arena::kAlignment));
      table.slotBytes = sizes_.add(Formula::Add, slot.offset,
                                   sizes_.add(Formula::Mul, lines, sizes_.add(Arena::kAlignment)));
    }
    Shape scratchBytes;
    FormulaBuilder work;
    auto total = work.add(0);
    for (const PlannedLaunch &launch : plan_.launches) {
      addLaunch(launch);
      addDistinct(scratchBytes, launch.binding.scratchBytes);
      total = work.add(Formula::Add, total, work.add(launch.binding.work));
    }
    table.scratchBytes = greatest(scratchBytes);
    table.sizes = sizes_.formula();
    table.work = std::move(work).finish(total);
    table.undoBegin = plan_.undoBegin;
    table.commitBegin = plan_.commitBegin;
    return std::move(program_);
  }

private:
  static constexpr uint32_t kNoSlot = UINT32_MAX;

  static void addDistinct(Shape &list, const Dim &size) {
    if (!llvm::is_contained(list, size)) list.push_back(size);
  }

  LaunchTable::SizeId greatest(llvm::ArrayRef<Dim> byteCounts) {
    auto most = sizes_.add(0);
    for (const Dim &bytes : byteCounts) most = sizes_.add(Formula::Max, most, sizes_.add(bytes));
    return sizes_.add(Formula::Min, most, sizes_.add(kMaxBytes));
  }

  void forEachUseOfLocal(llvm::function_ref<void(size_t launch, ValueId local)> visit) const {
    for (auto [position, launch] : llvm::enumerate(plan_.launches))
      for (const PlannedArgument &argument : launch.arguments)
        if (argument.kind == PlannedArgument::Value && entry_[argument.id].kind == Operation::Local)
          visit(position, argument.id);
  }

  /// Gives each Local a slot that is free from its first launch to its last.
  void assignSlots() {
    std::vector<size_t> lastUse(entry_.operations.size());
    forEachUseOfLocal([&](size_t launch, ValueId local) { lastUse[local] = launch; });
    forEachUseOfLocal([&](size_t launch, ValueId local) {
      if (slotOf_[local] != kNoSlot) return;
      const Dim bytes = entry_[local].size * itemSize(entry_[local].dtype);
      const double typical = estimate(bytes, module_.hints);
      auto misfit = [&](const Slot &slot) {
        return slot.busyUntil < launch ? std::abs(slot.typicalBytes - typical) : HUGE_VAL;
      };
      auto best = llvm::min_element(
          slots_, [&](const Slot &a, const Slot &b) { return misfit(a) < misfit(b); });
      // A small temporary must not hold up a big slot.
      if (best == slots_.end() || best->busyUntil >= launch ||
          best->typicalBytes > 4 * typical + Arena::kAlignment)
        best = slots_.emplace(slots_.end());
      best->typicalBytes = std::max(best->typicalBytes, typical);
      best->busyUntil = lastUse[local];
      addDistinct(best->bytes, bytes);
      slotOf_[local] = best - slots_.begin();
    });
  }

  /// A position in Program::code.
  uint32_t numberOf(const std::shared_ptr<const MachineCode> &code) {
    const auto [entry, isNew] = numbers_.try_emplace(code->id, program_.code.size());
    if (isNew) program_.code.push_back(code);
    return entry->second;
  }

  uint32_t numberOfLibrary(const std::string &name) {
    const KernelFunction function = library::findKernel(name);
    if (!function) throw std::invalid_argument("there is no library kernel called " + name);
    return numberOf(
        std::make_shared<const MachineCode>(MachineCode{function, llvm::xxh3_64bits(name)}));
  }

  /// Also describes it, unless it is one of the many sizes and strides of a library kernel.
  LaunchTable::Argument convert(const PlannedArgument &argument, bool isOfLibrary,
                                std::vector<std::string> &shown) {
    using Argument = LaunchTable::Argument;
    if (argument.kind == PlannedArgument::Integer) {
      if (!isOfLibrary) shown.push_back(argument.value.str());
      return {Argument::Integer, 0, sizes_.add(argument.value)};
    }
    if (argument.kind == PlannedArgument::Kernel) {
      shown.push_back(fmt::format("then kernel{}", numberOf(code_[argument.id])));
      return {Argument::Code, numberOf(code_[argument.id])};
    }
    const Operation &value = entry_[argument.id];
    const Dim bytes = argument.value * itemSize(value.dtype);
    Argument result{Argument::Arena, static_cast<uint32_t>(value.literal), sizes_.add(bytes)};
    if (value.kind == Operation::Local) {
      result.index = slotOf_[argument.id];
      result.value = sizes_.add(Formula::Add, slots_[result.index].offset, result.value);
    } else {
      result.kind = value.kind == Operation::Input    ? Argument::Input
                    : value.kind == Operation::Output ? Argument::Output
                                                      : Argument::Scalar;
    }
    constexpr const char *kNames[] = {"input", "output", "slot", "scalar"};
    shown.push_back(fmt::format("{}{}{}", kNames[result.kind], result.index,
                                bytes == 0 ? "" : " + " + bytes.str()));
    return result;
  }

  void addLaunch(const PlannedLaunch &planned) {
    const size_t position = program_.table.launches.size();
    const Binding &binding = planned.binding;
    const bool isLibrary = !planned.library.empty();
    LaunchTable::Launch &launch = program_.table.launches.emplace_back(LaunchTable::Launch{
        .code = isLibrary ? numberOfLibrary(planned.library) : numberOf(code_[planned.kernel]),
        .extent = sizes_.add(binding.extent),
        .work = sizes_.add(binding.work),
        .granule = binding.granule,
        .leastPolledRange = binding.leastPolledRange,
        .isLibraryCall = isLibrary,
        .writesInput = planned.writesInput});
    for (const Dim &size : binding.fastIfZero) launch.fastIfZero.push_back(sizes_.add(size));
    std::vector<std::string> shown;
    launch.arguments.reserve(planned.arguments.size());
    for (const PlannedArgument &argument : planned.arguments)
      launch.arguments.push_back(convert(argument, isLibrary, shown));
    for (auto [argument, writes] : llvm::zip(launch.arguments, binding.writes))
      if (writes && argument.kind == LaunchTable::Argument::Input)
        program_.table.writtenInputs.push_back(argument.index);
    const bool undoes = position >= plan_.undoBegin && position < plan_.commitBegin;
    program_.notes.text += fmt::format("{}{}({})\n", undoes ? "on failure: " : "",
                                       isLibrary ? "library kernel " + planned.library
                                                 : fmt::format("kernel{}", launch.code),
                                       fmt::join(shown, ", "));
  }

  const Module &module_;
  const Function &entry_;
  const LaunchPlan &plan_;
  llvm::ArrayRef<std::shared_ptr<const MachineCode>> code_;
  std::vector<uint32_t> slotOf_;
  std::vector<Slot> slots_;
  std::unordered_map<uint64_t, uint32_t> numbers_;
  FormulaBuilder sizes_;
  Program program_;
};

} // namespace

Program makeProgram(const Module &module, const LaunchPlan &plan,
                    llvm::ArrayRef<std::shared_ptr<const MachineCode>> code) {
  return ProgramMaker(module, plan, code).run();
}

} // namespace sot::graph
