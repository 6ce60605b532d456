#include "opcode/native/footprint.h"

#include "graph/runtime/blocks.h"
#include "opcode/native/data_flow.h"
#include "opcode/tensors/elision.h"

namespace sot {

Footprint::Footprint(const Segment &segment) : segment(segment) {
  llvm::DenseMap<uint32_t, size_t> lifeOf; // By register. A view shares that of its base.
  int committed = restart;
  for (auto [index, step] : llvm::enumerate(segment.steps)) {
    const size_t position = index;
    while (committed < step.exitBefore)
      for (const Store &store : segment.exits[++committed].stores)
        store.forEachOperand([&](const Operand &operand) {
          if (!store.replaces || operand.kind != Operand::Register) return;
          if (const auto found = lifeOf.find(operand.index); found != lifeOf.end())
            lives[found->second].replaces = std::min(lives[found->second].replaces, position);
        });
    std::optional<size_t> base;
    forEachRegister(step, [&](uint32_t argument) {
      if (!base && lifeOf.contains(argument)) base = lifeOf[argument];
    });
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      if (leaf.isView && !base) return;
      if (!leaf.isView) lives.push_back({position, position, bytesOf(*leaf.layout)});
      Life &life = lives[lifeOf[leaf.target] = leaf.isView ? *base : lives.size() - 1];
      life.last = std::max(life.last, segment.lastUse[leaf.target]);
    });
  }
  // A region's calls are too few for these to add up.
  llvm::erase_if(lives, [](const Life &life) { return life.bytes < 16 << 10; });
}

int64_t Footprint::bytesOf(const Layout &layout) const {
  // This bounds the sums, since a broadcast may have any size.
  constexpr double mostBytes = 0x1p44;
  const double elements = graph::estimate(graph::elementCount(layout.shape()), segment.hints);
  return static_cast<int64_t>(std::min(elements * layout.signature.bits / 8, mostBytes));
}

std::vector<int64_t> Footprint::excesses(size_t begin, size_t limit) const {
  // By step, the changes in what eager code holds during it, and in the outputs after it.
  std::vector<int64_t> eager(limit - begin + 1), outputs(eager.size());
  auto change = [&](std::vector<int64_t> &changes, size_t position, int64_t bytes) {
    changes[std::min(position, limit) - begin] += bytes;
  };
  for (const Life &life : lives) {
    if (life.first >= limit) break;
    if (life.last < begin) continue;
    // NumPy puts a result into the memory of a temporary operand.
    const Step *user = life.last < limit ? &segment.steps[life.last] : nullptr;
    const bool isReused = user && user->framework && !user->framework->exchangeTable &&
                          user->result.layout && bytesOf(*user->result.layout) == life.bytes &&
                          mayElide(user->callable);
    if (life.first < begin) {
      change(eager, life.last + !isReused, -life.bytes);
      continue;
    }
    change(eager, life.first, life.bytes);
    change(eager, std::min(life.replaces, life.last + !isReused), -life.bytes);
    change(outputs, life.first, life.bytes);
    change(outputs, life.last, -life.bytes);
  }
  int64_t held = 0, peak = 0, made = 0;
  for (auto [inEager, inRegion] : llvm::zip(eager, outputs)) {
    peak = std::max(peak, held += inEager);
    inRegion = (made += inRegion) - peak;
  }
  outputs.pop_back();
  return outputs;
}

size_t Footprint::latestEnd(size_t begin, size_t limit) const {
  std::vector<int64_t> excess = excesses(begin, limit);
  while (excess.size() > 1 && excess.back() > graph::kSpareBytes) excess.pop_back();
  return begin + excess.size();
}

bool Footprint::writesMuch(const Region &region) const {
  int64_t written = 0;
  for (const Region::Input &input : region.inputs)
    if (input.written) written += bytesOf(input.layout);
  return written > graph::kSpareBytes;
}

bool Footprint::holdsTooMuch(const Region &region) const {
  return region.code->arenaBytes(segment.hints) + excesses(region.begin, region.end).back() >
         graph::kSpareBytes;
}

} // namespace sot
