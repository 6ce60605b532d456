#include "graph/cuda/schedule.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/STLExtras.h>

namespace sot::graph::cuda {
namespace {

Dim workOf(const Function &function, BlockId id) {
  const Block &block = function.blocks[id];
  Dim work = std::ssize(block.results);
  for (ValueId value : block.operations) work += costOf(function[value]);
  for (BlockId loop : function.children(id)) work += workOf(function, loop);
  return work * block.extent;
}

} // namespace

Binding bind(Function &function, KernelSchedule &schedule) {
  const Band &grid = schedule.bands.at(0);
  Binding binding{.extent = ceilDiv(grid.items, int64_t{schedule.threadsOf(grid)} * grid.unroll),
                  .work = workOf(function, 0)};
  function.forEachSize([&](Dim &size) { bindSize(size, binding); });
  for (auto &[first, band] : schedule.bands) {
    bindSize(band.items, binding);
    for (Band::Digit &digit : band.digits) {
      if (schedule.isNarrow && !digit.radix.isConstant() && &digit != &band.digits.back())
        digit.reciprocal = floorDiv((int64_t{1} << 62) - 1, maximum(digit.radix, 1));
      bindSize(digit.radix, binding);
      bindSize(digit.reciprocal, binding);
    }
  }
  return binding;
}

std::string print(const KernelSchedule &schedule) {
  constexpr const char *kKinds[] = {"grid", "team", "serial"};
  std::string text =
      fmt::format("  block of {} in {} teams of {}\n", schedule.threads,
                  schedule.teamsAreContiguous ? "contiguous" : "interleaved", schedule.team);
  for (const auto &[first, band] : schedule.bands) {
    text += fmt::format("  {} loops {}: {} items, {} at a time", kKinds[band.kind],
                        fmt::join(band.loops, " "), band.items.str(), band.unroll);
    for (const Band::Digit &digit : band.digits)
      text += fmt::format(", {} steps of {} in {}{}", digit.radix.str(), digit.weight, digit.loop,
                          digit.reciprocal == 0 ? "" : " by " + digit.reciprocal.str());
    text += '\n';
  }
  std::vector<std::string> vectors;
  for (auto [id, loop] : llvm::enumerate(schedule.vectorLoops))
    if (loop != kNoVar) vectors.push_back(fmt::format("{} along {}", id, loop));
  return text + fmt::format("  {} with {}-bit offsets, alignments [{}], vectors [{}]\n",
                            schedule.needsGeneralEntry ? "fast entry" : "one entry",
                            schedule.isNarrow ? 32 : 64, fmt::join(schedule.alignments, ", "),
                            fmt::join(vectors, ", "));
}

} // namespace sot::graph::cuda
