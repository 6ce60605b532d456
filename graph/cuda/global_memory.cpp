#include "graph/cuda/global_memory.h"

#include "graph/cuda/schedule.h"

namespace sot::graph::cuda {
namespace {

/// One instruction's share of an access. Small elements are packed into 32-bit words here, since
/// PTX has no vector of more than four.
struct Transfer {
  DType stored;
  unsigned size, bytes, perWord, words;
  llvm::Type *word, *type;

  Transfer(Emitter &emit, DType dtype, unsigned count)
      : stored(dtype == DType::Bool ? DType::U8 : dtype), size(itemSize(dtype)),
        bytes(std::min(count * size, kVectorBytes)),
        perWord(std::max(std::min(bytes, 4U) / size, 1U)), words(bytes / size / perWord),
        word(perWord > 1 ? emit.getIntNTy(8 * size * perWord) : emit.typeOf(stored)),
        type(words > 1 ? llvm::FixedVectorType::get(word, words) : word) {}

  Value *address(Emitter &emit, Value *pointer, size_t element) const {
    return element == 0 ? pointer : emit.CreatePtrAdd(pointer, emit.getInt64(element * size));
  }
};

} // namespace

Values loadElements(Emitter &emit, DType dtype, Value *pointer, unsigned count) {
  const Transfer each(emit, dtype, count);
  Values elements;
  while (elements.size() < count) {
    Value *loaded = emit.CreateAlignedLoad(each.type, each.address(emit, pointer, elements.size()),
                                           llvm::Align(each.bytes));
    for (unsigned number = 0; number < each.words; ++number) {
      Value *word = each.words > 1 ? emit.CreateExtractElement(loaded, number) : loaded;
      for (unsigned part = 0; part < each.perWord; ++part) {
        Value *bits = part > 0 ? emit.CreateLShr(word, uint64_t{8} * each.size * part) : word;
        elements.push_back(
            emit.cast(emit.CreateTrunc(bits, emit.typeOf(each.stored)), each.stored, dtype));
      }
    }
  }
  return elements;
}

void storeElements(Emitter &emit, DType dtype, Value *pointer, llvm::ArrayRef<Value *> elements) {
  const Transfer each(emit, dtype, elements.size());
  for (size_t next = 0; next < elements.size();) {
    Value *address = each.address(emit, pointer, next), *all = llvm::PoisonValue::get(each.type);
    for (unsigned number = 0; number < each.words; ++number) {
      Value *word = nullptr;
      for (unsigned part = 0; part < each.perWord; ++part) {
        Value *bits = emit.CreateZExt(emit.cast(elements[next++], dtype, each.stored), each.word);
        word =
            word ? emit.CreateOr(word, emit.CreateShl(bits, uint64_t{8} * each.size * part)) : bits;
      }
      all = each.words > 1 ? emit.CreateInsertElement(all, word, number) : word;
    }
    emit.CreateAlignedStore(all, address, llvm::Align(each.bytes));
  }
}

} // namespace sot::graph::cuda
