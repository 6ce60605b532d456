// These are assumptions, and no device has been measured. `tools/dev check-gpu` holds the choices
// that follow from them against eager.

#include "opcode/native/cuda_costs.h"

#include "opcode/native/data_flow.h"

#include <llvm/ADT/DenseSet.h>

#include <cmath>

namespace sot {

namespace {

constexpr double perLaunch = 3000, perCudaCall = 2000, perAllocation = 1000;
/// A terabyte a second, which a grid needs this many blocks to reach.
constexpr double perDeviceByte = 0.001, blocksAtFullRate = 128;
/// A call on lists, as in an optimiser, takes many tensors in each launch.
constexpr double perListItem = 300, itemsInLaunch = 32;

double deviceBytesOf(const Layout &layout, const Segment &segment) {
  double bytes = layout.signature.bits / 8.0;
  for (auto [size, stride] : llvm::zip(layout.sizes, layout.strides))
    if (stride.value != 0) bytes *= graph::estimate(size.value, segment.hints);
  return bytes;
}

double priceOfCudaStep(const Step &step, const Segment &segment) {
  if (step.kind != Step::Tensor) return 0;
  if (!computes(step)) return perCudaCall;
  double bytes = 0, results = 0;
  forEachNewTensor(step, [&](const ValueCheck &leaf) {
    bytes += deviceBytesOf(*leaf.layout, segment);
    ++results;
  });
  llvm::SmallDenseSet<uint32_t, 4> seen;
  forEachRegister(step, [&](uint32_t index) {
    if (segment.layouts[index] && seen.insert(index).second)
      bytes += deviceBytesOf(*segment.layouts[index], segment);
  });
  for (const uint32_t index : step.written)
    bytes += deviceBytesOf(*segment.layouts[index], segment);
  const double items = std::max(results, static_cast<double>(step.written.size()));
  return perCudaCall + results * perAllocation + (items - 1) * perListItem +
         std::ceil(items / itemsInLaunch) * perLaunch + bytes * perDeviceByte;
}

} // namespace

double priceOfCudaSteps(llvm::ArrayRef<Step> steps, const Segment &segment) {
  double price = 0;
  for (const Step &step : steps) price += priceOfCudaStep(step, segment);
  return price;
}

double priceOfCudaCode(const graph::Executable &code, size_t outputs, const Segment &segment) {
  const double allocations = static_cast<double>(outputs) + (code.arenaBytes(segment.hints) > 0);
  double price = allocations * (perCudaCall + perAllocation);
  const std::vector<int64_t> grids = code.blocks(segment.hints);
  for (auto [blocks, bytes] : llvm::zip(grids, code.traffic(segment.hints))) {
    if (blocks == 0) continue;
    const double share = std::min(static_cast<double>(blocks) / blocksAtFullRate, 1.0);
    price += perLaunch + static_cast<double>(bytes.value_or(0)) * perDeviceByte / share;
  }
  return price;
}

} // namespace sot
