#include "graph/cpu/memory.h"

#include "graph/module/affine.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/Analysis/VectorUtils.h>

#include <bit>

namespace sot::graph {
namespace {

DType storageType(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

llvm::Align alignment(DType dtype) { return llvm::Align(itemSize(dtype)); }

std::optional<int64_t> knownStride(const Access &access) {
  const auto *stride = llvm::dyn_cast<llvm::ConstantInt>(access.stride);
  return stride && !access.extra ? std::optional(stride->getSExtValue()) : std::nullopt;
}

Value *pointerAt(Emitter &emit, const Access &access, int64_t offset) {
  return elementPointer(emit, access.dtype, access.pointer, emit.getInt64(offset));
}

Value *lanePointers(Emitter &emit, const Access &access, const Lanes &lanes) {
  Value *offsets = emit.CreateMul(lanes.offsets(emit), emit.widen(access.stride, lanes.width));
  if (access.extra) offsets = emit.CreateAdd(offsets, access.extra);
  return elementPointer(emit, access.dtype, access.pointer, offsets);
}

/// The lanes that are real, unless only a run can tell. They are neighbours.
std::optional<llvm::iota_range<unsigned>> knownLanes(const Lanes &lanes) {
  unsigned first = 0, end = lanes.width;
  if (lanes.mask) {
    const auto *mask = llvm::dyn_cast<llvm::Constant>(lanes.mask);
    if (!mask) return std::nullopt;
    while (first < end && mask->getAggregateElement(first)->isNullValue()) ++first;
    while (first < end && mask->getAggregateElement(end - 1)->isNullValue()) --end;
  }
  return llvm::seq(first, end);
}

/// The gather and scatter instructions take longer than single accesses on most processors. Without
/// them, LLVM would take each address out of a vector.
std::optional<llvm::iota_range<unsigned>> singleLanes(const Access &access, const Lanes &lanes) {
  return access.extra ? std::nullopt : knownLanes(lanes);
}

/// Whether vectors that lie side by side, and are masked to the elements, serve an access.
bool goesByMasks(const Emitter &emit, int64_t stride) {
  return stride == 1 || (stride > 1 && stride <= kMaxUnrolledExtent && emit.hasAvx512());
}

/// The same elements from the last lane to the first.
std::pair<Access, Lanes> mirrored(Emitter &emit, Access access, Lanes lanes, int64_t stride) {
  access.pointer = pointerAt(emit, access, stride * (lanes.width - 1));
  access.stride = emit.getInt64(-stride);
  if (lanes.mask) lanes.mask = emit.CreateVectorReverse(lanes.mask);
  return {access, lanes};
}

/// Vector number `part` of the span, if lane i of `vector` lies at i * stride, and zeros between.
Value *spread(Emitter &emit, Value *vector, int stride, int part) {
  const auto width = static_cast<int>(Emitter::widthOf(vector));
  llvm::SmallVector<int, 64> picks;
  for (int element = part * width; element < (part + 1) * width; ++element)
    picks.push_back(element % stride == 0 ? element / stride : width);
  return emit.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()), picks);
}

Value *laneAt(Emitter &emit, const Access &access, unsigned lane) {
  return elementPointer(emit, access.dtype, access.pointer,
                        emit.CreateMul(access.stride, emit.getInt64(lane)));
}

/// Reads the whole span and picks from it. The last read is moved back to end with the span.
Value *loadStrided(Emitter &emit, const Access &access, llvm::Type *type, int stride, int width) {
  const int lastStart = (stride - 1) * width, overlap = stride - 1;
  Values parts;
  for (int start = 0; start <= lastStart; start += width) {
    Value *pointer = pointerAt(emit, access, start == lastStart ? start - overlap : start);
    parts.push_back(emit.CreateAlignedLoad(type, pointer, alignment(access.dtype)));
  }
  llvm::SmallVector<int, 64> picks;
  for (int element = 0; element < width * stride; element += stride)
    picks.push_back(element < lastStart ? element : element + overlap);
  return emit.CreateShuffleVector(emit.join(parts), picks);
}

/// The idle lanes are undefined.
Value *loadMasked(Emitter &emit, const Access &access, llvm::Type *type, Value *mask, int stride) {
  const auto width = static_cast<int>(Emitter::widthOf(mask));
  Values parts;
  for (int part = 0; part < stride; ++part)
    parts.push_back(emit.CreateMaskedLoad(type, pointerAt(emit, access, int64_t{part} * width),
                                          alignment(access.dtype),
                                          spread(emit, mask, stride, part)));
  return emit.CreateShuffleVector(emit.join(parts), llvm::createStrideMask(0, stride, width));
}

/// Null unless the elements lie close enough for whole vectors to be read.
Value *loadClose(Emitter &emit, const Access &access, const Lanes &lanes, llvm::Type *type) {
  const int64_t stride = knownStride(access).value_or(0);
  if (stride < 0) {
    const auto [ascending, reversed] = mirrored(emit, access, lanes, stride);
    Value *vector = loadClose(emit, ascending, reversed, type);
    return vector ? emit.CreateVectorReverse(vector) : nullptr;
  }
  const auto step = static_cast<int>(stride), width = static_cast<int>(lanes.width);
  if (lanes.mask)
    return goesByMasks(emit, stride) ? loadMasked(emit, access, type, lanes.mask, step) : nullptr;
  if (stride == 1) return emit.CreateAlignedLoad(type, access.pointer, alignment(access.dtype));
  // One instruction of AVX-512 picks any lanes of two vectors.
  const bool picksFreely = emit.hasAvx512() && itemSize(access.dtype) >= 4;
  const int64_t widest = std::min<int64_t>(kMaxUnrolledExtent * (picksFreely ? 2 : 1), width);
  return stride > 1 && stride <= widest ? loadStrided(emit, access, type, step, width) : nullptr;
}

Value *loadStored(Emitter &emit, const Access &access, const Lanes &lanes) {
  llvm::Type *type = emit.typeOf(storageType(access.dtype), lanes.width);
  const llvm::Align align = alignment(access.dtype);
  auto first = [&] { return emit.CreateAlignedLoad(type->getScalarType(), access.pointer, align); };
  if (lanes.width == 1) return first();
  if (Value *vector = loadClose(emit, access, lanes, type))
    return lanes.mask ? emit.CreateSelect(lanes.mask, vector, emit.widen(first(), lanes.width))
                      : vector;
  const auto real = singleLanes(access, lanes);
  if (!real) return emit.CreateMaskedGather(type, lanePointers(emit, access, lanes), align);
  Value *vector = lanes.mask ? emit.widen(first(), lanes.width) : llvm::PoisonValue::get(type);
  for (const unsigned lane : *real)
    vector = emit.CreateInsertElement(
        vector, emit.CreateAlignedLoad(type->getScalarType(), laneAt(emit, access, lane), align),
        lane);
  return vector;
}

/// False unless the elements lie close enough for whole vectors to be written.
bool storeClose(Emitter &emit, const Access &access, const Lanes &lanes, Value *value) {
  const int64_t stride = knownStride(access).value_or(0);
  // A masked store takes as long as several single ones.
  const bool isSparse = std::abs(stride) > 1 && std::abs(stride) * itemSize(access.dtype) > 8;
  if (!goesByMasks(emit, std::abs(stride)) || (isSparse && !lanes.mask)) return false;
  if (stride < 0) {
    const auto [ascending, reversed] = mirrored(emit, access, lanes, stride);
    return storeClose(emit, ascending, reversed, emit.CreateVectorReverse(value));
  }
  if (const auto real = knownLanes(lanes);
      stride == 1 && real && !(lanes.mask && emit.hasAvx512())) {
    for (unsigned lane = *real->begin(), left = real->size(); left > 0;) {
      const unsigned piece = std::bit_floor(left);
      emit.CreateAlignedStore(piece == lanes.width ? value : emit.lanesOf(value, lane, piece),
                              pointerAt(emit, access, lane), alignment(access.dtype));
      lane += piece;
      left -= piece;
    }
    return true;
  }
  Value *mask = lanes.mask ? lanes.mask : emit.literal(DType::Bool, 1, lanes.width);
  const auto step = static_cast<int>(stride);
  for (int part = 0; part < step; ++part)
    emit.CreateMaskedStore(spread(emit, value, step, part),
                           pointerAt(emit, access, int64_t{part} * lanes.width),
                           alignment(access.dtype), spread(emit, mask, step, part));
  return true;
}

} // namespace

Value *Lanes::offsets(Emitter &emit) const {
  llvm::Type *type = emit.typeOf(DType::I64, width);
  Value *steps = emit.CreateStepVector(type);
  return mask ? emit.CreateSelect(mask, steps, llvm::Constant::getNullValue(type)) : steps;
}

Value *elementPointer(Emitter &emit, DType dtype, Value *base, Value *offset) {
  // LLVM gives a variable a register only if it is accessed directly.
  if (offset == emit.getInt64(0)) return base;
  return emit.CreateGEP(emit.typeOf(storageType(dtype)), base, offset);
}

Value *emitLoad(Emitter &emit, const Access &access, const Lanes &lanes) {
  return emit.cast(loadStored(emit, access, lanes), storageType(access.dtype), access.dtype);
}

void emitStore(Emitter &emit, const Access &access, const Lanes &lanes, Value *value) {
  value = emit.widen(emit.cast(value, access.dtype, storageType(access.dtype)), lanes.width);
  const llvm::Align align = alignment(access.dtype);
  if (lanes.width == 1)
    emit.CreateAlignedStore(value, access.pointer, align);
  else if (storeClose(emit, access, lanes, value))
    return;
  else if (const auto real = singleLanes(access, lanes))
    for (const unsigned lane : *real)
      emit.CreateAlignedStore(emit.CreateExtractElement(value, lane), laneAt(emit, access, lane),
                              align);
  else
    emit.CreateMaskedScatter(value, lanePointers(emit, access, lanes), align, lanes.mask);
}

void emitPrefetch(Emitter &emit, const Access &access, const Lanes &lanes) {
  constexpr int kCacheLine = 64, kRead = 0, kAllLevels = 3, kData = 1;
  for (int64_t lane = 0; lane < lanes.width; lane += kCacheLine / itemSize(access.dtype))
    emit.CreateIntrinsic(llvm::Intrinsic::prefetch, emit.getPtrTy(),
                         {pointerAt(emit, access, lane), emit.getInt32(kRead),
                          emit.getInt32(kAllLevels), emit.getInt32(kData)});
}

void emitInterleavedStore(Emitter &emit, DType dtype, Value *pointer,
                          llvm::ArrayRef<Value *> values) {
  const auto picks = llvm::createInterleaveMask(Emitter::widthOf(values[0]), values.size());
  Values stored;
  for (Value *value : values) stored.push_back(emit.cast(value, dtype, storageType(dtype)));
  emit.CreateAlignedStore(emit.CreateShuffleVector(emit.join(stored), picks), pointer,
                          alignment(dtype));
}

} // namespace sot::graph
