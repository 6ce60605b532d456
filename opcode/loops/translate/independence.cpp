#include "opcode/loops/translate/independence.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::loops {

void Independence::noteArray(int input, llvm::ArrayRef<Id> fields) {
  constexpr size_t mostArrays = 64;
  if (arrays.size() == mostArrays) return refute();
  arrays.push_back({input, llvm::SmallVector<Id>(fields)});
}

void Independence::noteOwnPart(llvm::ArrayRef<Id> fields, int axis, Id data,
                               std::optional<Id> offset) {
  const auto array =
      llvm::find_if(arrays, [&](const Array &one) { return llvm::equal(one.fields, fields); });
  if (array == arrays.end() || (array->ownAxis >= 0 && array->ownAxis != axis)) return;
  array->ownAxis = axis;
  ownParts[{data, offset}] = array - arrays.begin();
}

/// It does not follow the order of the operations, so a variable has all that it is ever given.
std::vector<Independence::Origins>
Independence::traceOrigins(const graph::Function &function) const {
  using graph::Operation;
  std::vector<Origins> origins(function.operations.size());
  for (auto [position, array] : llvm::enumerate(arrays))
    origins[array.fields[ArrayData]].anywhere = uint64_t{1} << position;
  for (std::vector<Origins> before; std::exchange(before, origins) != origins;)
    for (auto [id, operation] : llvm::enumerate(function.operations)) {
      const auto &operands = operation.operands;
      const bool isAddress = operation.kind == Operation::Address;
      const auto part = isAddress ? ownParts.find({operands[0], operands[1]})
                                  : ownParts.find({static_cast<Id>(id), std::nullopt});
      if (part != ownParts.end())
        origins[id].own = uint64_t{1} << part->second;
      else if (isAddress || operation.kind == Operation::Apply)
        for (Id operand : operands) origins[id] |= origins[operand];
      else if (operation.accesses() && function[operation.buffer].kind == Operation::Variable)
        operation.kind == Operation::Load ? origins[id] |= origins[operation.buffer]
                                          : origins[operation.buffer] |= origins[operands[0]];
    }
  return origins;
}

std::optional<std::vector<AccessedArray>>
Independence::prove(const graph::Function &function) const {
  using graph::Operation;
  if (!isPossible) return std::nullopt;
  const std::vector<Origins> origins = traceOrigins(function);
  Origins accessed, written;
  for (const Operation &operation : function.operations) {
    if (!operation.accesses()) continue;
    // Each thread has variables and cells of its own.
    if (const Operation &buffer = function[operation.buffer];
        buffer.kind == Operation::Variable ||
        function[buffer.operands[0]].kind == Operation::ScalarParameter)
      continue;
    const Origins origin = origins[operation.buffer];
    if (origin == Origins()) return std::nullopt;
    accessed |= origin;
    if (operation.kind == Operation::Store) written |= origin;
  }
  if (accessed.anywhere & (written.anywhere | written.own)) return std::nullopt;
  std::vector<AccessedArray> found;
  for (auto [position, array] : llvm::enumerate(arrays))
    if ((accessed.anywhere | accessed.own) >> position & 1)
      found.push_back({array.input, written.own >> position & 1 ? array.ownAxis : -1});
  return found;
}

} // namespace sot::loops
