#include "graph/codegen/binding.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

Dim wholeGranules(const Dim &offset, int64_t granule) {
  if (offset.isConstant()) return floorDiv(offset, granule) * granule;
  return granule == 1 ? offset : 0;
}

} // namespace

void advanceBuffers(Function &function, Binding &binding, int64_t granule) {
  std::vector<std::optional<Dim>> offsets(function.operations.size());
  std::vector<bool> writes(function.operations.size());
  for (Operation &access : function.operations) {
    if (!access.accesses() || function[access.buffer].kind == Operation::Local) continue;
    std::optional<Dim> &first = offsets[access.buffer];
    if (!first) first = wholeGranules(access.address.offset, granule);
    access.address.offset -= *first;
    if (access.kind == Operation::Store) writes[access.buffer] = true;
  }
  for (ValueId id : function.parameters) {
    binding.offsets.push_back(offsets[id].value_or(0));
    binding.writes.push_back(writes[id]);
    if (!function[id].isBuffer()) binding.work += 1;
  }
}

void bindSize(Dim &size, Binding &binding) {
  if (size.isConstant()) return;
  const auto number = llvm::find(binding.sizes, size) - binding.sizes.begin();
  if (number == std::ssize(binding.sizes)) binding.sizes.push_back(size);
  size = Dim::symbol(number);
}

} // namespace sot::graph
