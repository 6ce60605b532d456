#include "graph/cpu/memory.h"

#include "graph/module/affine.h"

#include <llvm/Analysis/VectorUtils.h>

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

/// Without AVX-512, gathers and scatters go element by element, and LLVM would take each address
/// out of a vector.
bool goesByLanes(const Emitter &emit, const Access &access, const Lanes &lanes) {
  return !lanes.mask && !access.extra && !(emit.hasAvx512() && itemSize(access.dtype) >= 4);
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

/// Whether a masked access to the whole span takes the place of a gather or a scatter.
bool masksGaps(const Emitter &emit, int64_t stride) {
  return emit.hasAvx512() && stride > 1 && stride <= kMaxUnrolledExtent;
}

/// Moves lane n to position `n * stride`, and fills the gaps with zeros.
Value *spread(Emitter &emit, Value *vector, int64_t stride) {
  const auto width = static_cast<int>(Emitter::widthOf(vector));
  llvm::SmallVector<int, 64> picks(width * stride, width);
  for (int lane = 0; lane < width; ++lane) picks[lane * stride] = lane;
  return emit.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()), picks);
}

Value *maskOfSpan(Emitter &emit, const Lanes &lanes, int64_t stride) {
  return spread(emit, lanes.mask ? lanes.mask : emit.widen(emit.getTrue(), lanes.width), stride);
}

Value *loadPartOfSpan(Emitter &emit, const Access &access, const Lanes &lanes, int64_t stride) {
  const DType dtype = storageType(access.dtype);
  const llvm::Align align = alignment(dtype);
  Value *span = emit.CreateMaskedLoad(emit.typeOf(dtype, lanes.width * stride), access.pointer,
                                      align, maskOfSpan(emit, lanes, stride));
  Value *first = emit.CreateAlignedLoad(emit.typeOf(dtype), access.pointer, align);
  return emit.CreateSelect(
      lanes.mask, emit.CreateShuffleVector(span, llvm::createStrideMask(0, stride, lanes.width)),
      emit.widen(first, lanes.width));
}

Value *loadStored(Emitter &emit, const Access &access, const Lanes &lanes) {
  llvm::Type *type = emit.typeOf(storageType(access.dtype), lanes.width);
  const llvm::Align align = alignment(access.dtype);
  const auto width = static_cast<int>(lanes.width);
  const int64_t stride = knownStride(access).value_or(0);
  if (width == 1 || (stride == 1 && !lanes.mask))
    return emit.CreateAlignedLoad(type, access.pointer, align);
  if (stride == 1) {
    Value *first = emit.CreateAlignedLoad(type->getScalarType(), access.pointer, align);
    return emit.CreateMaskedLoad(type, access.pointer, align, lanes.mask, emit.widen(first, width));
  }
  if (stride < 0 && -stride <= std::min<int64_t>(kMaxUnrolledExtent, width) && !lanes.mask) {
    const Access forward{access.dtype, pointerAt(emit, access, (width - 1) * stride),
                         emit.getInt64(-stride)};
    return emit.CreateVectorReverse(loadStored(emit, forward, lanes));
  }
  if (stride > 1 && stride <= std::min<int64_t>(kMaxUnrolledExtent, width) && !lanes.mask)
    return loadStrided(emit, access, type, static_cast<int>(stride), width);
  if (lanes.mask && masksGaps(emit, stride)) return loadPartOfSpan(emit, access, lanes, stride);
  if (!goesByLanes(emit, access, lanes))
    return emit.CreateMaskedGather(type, lanePointers(emit, access, lanes), align);
  Value *vector = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < lanes.width; ++lane)
    vector = emit.CreateInsertElement(
        vector, emit.CreateAlignedLoad(type->getScalarType(), laneAt(emit, access, lane), align),
        lane);
  return vector;
}

} // namespace

Value *Lanes::offsets(Emitter &emit) const {
  llvm::Type *type = emit.typeOf(DType::I64, width);
  Value *steps = emit.CreateStepVector(type);
  return mask ? emit.CreateSelect(mask, steps, llvm::Constant::getNullValue(type)) : steps;
}

Value *elementPointer(Emitter &emit, DType dtype, Value *base, Value *offset) {
  return emit.CreateGEP(emit.typeOf(storageType(dtype)), base, offset);
}

Value *emitLoad(Emitter &emit, const Access &access, const Lanes &lanes) {
  return emit.cast(loadStored(emit, access, lanes), storageType(access.dtype), access.dtype);
}

void emitStore(Emitter &emit, const Access &access, const Lanes &lanes, Value *value) {
  value = emit.widen(emit.cast(value, access.dtype, storageType(access.dtype)), lanes.width);
  const llvm::Align align = alignment(access.dtype);
  const int64_t stride = knownStride(access).value_or(0);
  if (lanes.width == 1 || (stride == 1 && !lanes.mask))
    emit.CreateAlignedStore(value, access.pointer, align);
  else if (stride == 1)
    emit.CreateMaskedStore(value, access.pointer, align, lanes.mask);
  else if (stride == -1 && !lanes.mask)
    emit.CreateAlignedStore(emit.CreateVectorReverse(value),
                            pointerAt(emit, access, 1 - int64_t{lanes.width}), align);
  else if (masksGaps(emit, stride))
    emit.CreateMaskedStore(spread(emit, value, stride), access.pointer, align,
                           maskOfSpan(emit, lanes, stride));
  else if (goesByLanes(emit, access, lanes))
    for (unsigned lane = 0; lane < lanes.width; ++lane)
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
  const unsigned width = Emitter::widthOf(values[0]);
  llvm::SmallVector<int, 64> picks;
  for (unsigned lane = 0; lane < width; ++lane)
    for (unsigned part = 0; part < values.size(); ++part)
      picks.push_back(static_cast<int>(part * width + lane));
  Values stored;
  for (Value *value : values) stored.push_back(emit.cast(value, dtype, storageType(dtype)));
  emit.CreateAlignedStore(emit.CreateShuffleVector(emit.join(stored), picks), pointer,
                          alignment(dtype));
}

} // namespace sot::graph
