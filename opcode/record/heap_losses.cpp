// The references to live-in objects that a recording drops. Where a death could be noticed, the
// segment ends there. For the others, a guard makes sure that it still cannot.
#include "opcode/record/heap.h"

#include "opcode/record/kinds.h"
#include "opcode/segment/finalisers.h"

namespace sot {

void Heap::lose(PyObject *value) {
  const Tracked *tracked = index.lookup(value);
  if (!tracked || isUnique(value)) return;
  if (mayBeNoticed(tracked->object))
    fragile.push_back(share(value));
  else if (tracked->operand.kind == Operand::Register)
    lost.push_back(tracked->operand);
}

void Heap::loseSlot(int slot, PyObject *value, bool isFragile) {
  if (isFragile)
    fragile.push_back(share(value));
  else
    lost.push_back({Operand::Kept, static_cast<uint32_t>(slot)});
}

void Heap::loseRemoved(Tracked &container, Objects contents) {
  if (container.initial.empty()) return;
  llvm::SmallDenseMap<PyObject *, int, 16> present;
  for (PyObject *item : contents) ++present[item];
  llvm::erase_if(container.initial, [&](PyObject *item) {
    if (present[item]-- > 0) return false;
    lose(item);
    return true;
  });
}

} // namespace sot
