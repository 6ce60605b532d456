#include "graph/cuda/accesses.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <cmath>

namespace sot::graph::cuda {
namespace {

/// With this much in flight for each thread, half the threads of a multiprocessor hide the latency.
constexpr unsigned kBytesInFlight = 32;
/// A thread's share of the registers for loaded or stored elements, and of code for its arithmetic.
constexpr unsigned kElementRegisters = 64, kUnrolledCost = 2400;
constexpr unsigned kMaxLanes = 8, kMaxElements = 32;
/// A symbol whose hint is a multiple of this probably stays one.
constexpr int64_t kRoundSize = 16;

Dim magnitudeOf(const Dim &size) { return maximum(size, -size); }

void addDistinct(Shape &zeros, const Dim &size) {
  if (size != 0 && !llvm::is_contained(zeros, size)) zeros.push_back(size);
}

} // namespace

bool isUpdate(const Function &function, const Operation &operation) {
  return operation.kind == Operation::Store &&
         llvm::any_of(function.operations, [&](const Operation &other) {
           return other.kind == Operation::Load && other.buffer == operation.buffer;
         });
}

Accesses::Accesses(const Function &function, llvm::ArrayRef<int64_t> hints)
    : function_(function), hints_(hints), counters_(findCounters(function)) {
  for (int64_t hint : hints) besideHints_.push_back(std::max<int64_t>(hint, 2) - 1);
  for (auto [id, operation] : llvm::enumerate(function.operations)) {
    if (!operation.accesses()) continue;
    Access access{static_cast<ValueId>(id), kNoVar, static_cast<double>(itemSize(operation.dtype))};
    for (VarId loop : counters_[id]) access.bytes *= extentOf(loop);
    // A gather's own index may well take smaller steps than its loops do.
    const bool gathers = operation.kind == Operation::Load && !operation.operands.empty();
    double least = gathers ? kMaxUnrolledExtent : HUGE_VAL;
    for (const Affine::Term &term : operation.address.terms)
      if (const double stride = std::abs(estimate(term.coefficient, hints)); stride <= least) {
        least = stride;
        access.along = term.var;
      }
    accesses_.push_back(access);
  }
  measureThread();
}

void Accesses::measureThread() {
  // Sibling loops that read the same row keep it in the same registers.
  auto placeOf = [&](const Access &access) {
    const Operation &operation = function_[access.id];
    Shape steps{operation.address.offset};
    for (const Affine::Term &term : operation.address.terms) steps.push_back(term.coefficient);
    return std::tuple(operation.kind, operation.buffer, steps, operation.operands);
  };
  double largest = 0;
  for (const Access &access : accesses_)
    largest = std::max(largest, access.bytes / itemSize(function_[access.id].dtype));
  std::vector<decltype(placeOf({}))> seen;
  unsigned loaded = 1, stored = 1, streamed = 0, cost = 1;
  for (const Access &access : accesses_) {
    const Operation &operation = function_[access.id];
    if (counters_[access.id].empty() || llvm::is_contained(seen, placeOf(access))) continue;
    seen.push_back(placeOf(access));
    const unsigned size = itemSize(operation.dtype);
    (operation.kind == Operation::Load ? loaded : stored) += (size + 3) / 4;
    if (operation.kind == Operation::Load && 2 * access.bytes >= largest * size) streamed += size;
  }
  for (auto [operation, counters] : llvm::zip(function_.operations, counters_))
    if (!counters.empty()) cost += costOf(operation) * (itemSize(operation.dtype) == 8 ? 2 : 1);
  most_ = std::clamp(std::min(kElementRegisters / std::max(loaded, stored), kUnrolledCost / cost),
                     1U, kMaxElements);
  wanted_ = std::clamp(kBytesInFlight / (streamed == 0 ? 4 : std::max(streamed, 2U)), 1U, most_);
}

double Accesses::sumAlong(BlockId loop, bool storesOnly) const {
  double bytes = 0;
  for (const Access &access : accesses_)
    if (access.along == loop && (!storesOnly || function_[access.id].kind == Operation::Store))
      bytes += access.bytes;
  return bytes;
}

double Accesses::bytesWithin(BlockId block) const {
  double bytes = 0;
  for (BlockId loop : function_.children(block)) bytes += bytesAlong(loop) + bytesWithin(loop);
  return bytes;
}

bool Accesses::looksDivisible(const Dim &size, unsigned lanes) const {
  if (exactQuotient(size, lanes)) return true;
  return !size.isConstant() && size.evaluate(hints_).value_or(1) % kRoundSize == 0;
}

std::optional<Shape> Accesses::stridesBeside(const Access &access) const {
  const Operation &operation = function_[access.id];
  if (access.along == kNoVar || operation.address.coefficient(access.along) != 1)
    return std::nullopt;
  Shape strides{operation.address.offset};
  for (const Affine::Term &term : operation.address.terms)
    if (term.var != access.along) strides.push_back(term.coefficient);
  if (operation.kind == Operation::Load && !operation.operands.empty()) {
    if (llvm::is_contained(counters_[operation.operands[0]], access.along)) return std::nullopt;
    strides.push_back(operation.size);
  }
  return strides;
}

bool Accesses::takesVectors(const Access &access, unsigned lanes) const {
  const auto strides = stridesBeside(access);
  return strides &&
         llvm::all_of(*strides, [&](const Dim &stride) { return looksDivisible(stride, lanes); });
}

unsigned Accesses::lanesFor(BlockId loop, unsigned most) const {
  // Two vectors for each thread would each use half of their sectors. A row of weights may.
  unsigned widest = 1;
  for (const Access &access : accesses_)
    if (access.along == loop && 8 * access.bytes >= bytesAlong(loop))
      widest = std::max<unsigned>(widest, itemSize(function_[access.id].dtype));
  unsigned lanes = std::bit_floor(std::min({most, kMaxLanes, kVectorBytes / widest}));
  for (; lanes > 1; lanes /= 2) {
    double inVectors = 0;
    for (const Access &access : accesses_)
      if (access.along == loop && takesVectors(access, lanes)) inVectors += access.bytes;
    // The lanes spread a warp's other accesses over more sectors.
    if (looksDivisible(function_.blocks[loop].extent, lanes) && inVectors > 0.7 * bytesAlong(loop))
      break;
  }
  return lanes;
}

Shape Accesses::excessesOver32Bits(const KernelSchedule &schedule) const {
  // Idle threads count a little past the end.
  constexpr int64_t kLimit = INT32_MAX - (1 << 20);
  Shape excesses;
  auto bound = [&](const Dim &size) { addDistinct(excesses, maximum(size - kLimit, 0)); };
  for (const auto &[first, band] : schedule.bands) bound(band.items);
  for (const Block &loop : function_.blocks) bound(loop.extent);
  for (const Access &access : accesses_) {
    const Affine &address = function_[access.id].address;
    Dim reach = magnitudeOf(address.offset);
    for (const Affine::Term &term : address.terms)
      reach += magnitudeOf(term.coefficient) * function_.blocks[term.var].extent;
    bound(reach);
  }
  return excesses;
}

void Accesses::specialize(KernelSchedule &schedule, Shape &zeros) const {
  auto assumeMultiple = [&](const Dim &size, unsigned lanes) {
    if (!exactQuotient(size, lanes)) addDistinct(zeros, floorMod(size, lanes));
  };
  for (const Block &loop : function_.blocks) assumeMultiple(loop.extent, loop.schedule.lanes);
  schedule.vectorLoops.assign(function_.operations.size(), kNoVar);
  schedule.alignments.assign(function_.parameters.size(), 1);
  for (const Access &access : accesses_) {
    const unsigned lanes =
        access.along == kNoVar ? 1 : function_.blocks[access.along].schedule.lanes;
    if (lanes == 1 || !takesVectors(access, lanes)) continue;
    for (const Dim &stride : stridesBeside(access).value_or(Shape())) assumeMultiple(stride, lanes);
    const Operation &operation = function_[access.id];
    unsigned &alignment = schedule.alignments[llvm::find(function_.parameters, operation.buffer) -
                                              function_.parameters.begin()];
    alignment = std::max(alignment, std::min(kVectorBytes, lanes * itemSize(operation.dtype)));
    schedule.vectorLoops[access.id] = access.along;
    schedule.needsGeneralEntry = true;
  }
  const Shape excesses = excessesOver32Bits(schedule);
  schedule.isNarrow =
      llvm::all_of(excesses, [&](const Dim &excess) { return excess.evaluate(hints_) == 0; });
  if (schedule.isNarrow) zeros.append(excesses);
  schedule.needsGeneralEntry |= !zeros.empty();
}

} // namespace sot::graph::cuda
