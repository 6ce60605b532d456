// The references that a segment's first frame began with, and when it lets go of them.
#include "opcode/record/control.h"

#include "opcode/record/kinds.h"
#include "opcode/segment/finalisers.h"

namespace sot {

/// Runs before the recorder has taken references of its own.
void RecordingControl::watchSlots(Activation &activation) {
  const Frame frame = activation.frame;
  const bool isEntry = activation.index == 0;
  activation.owning = activation.fragile = llvm::SmallBitVector(frame.slotCount());
  if (isEntry && terms.argumentsOutliveCall && !activation.caller) return;
  TrialDeletion trial;
  for (int slot = 0; slot < frame.slotCount(); ++slot) trial.drop(frame.slot(slot));
  for (int slot = 0; slot < frame.slotCount(); ++slot) {
    // Later on, a variable that is unbound now may be bound in a replay.
    activation.owning[slot] = frame.slot(slot) || (!isEntry && slot < activation.code.localCount);
    activation.fragile[slot] = trial.isNoticedThrough(frame.slot(slot));
  }
}

PyObject *RecordingControl::readVariable(Activation &activation, int slot) {
  if (&activation == first && activation.untouched[slot]) {
    activation.untouched.reset(slot);
    activation.frame.exchangeSlot(slot, heap().readSlot(slot, activation.frame.slot(slot)));
  }
  return activation.frame.slot(slot);
}

void RecordingControl::writeVariable(Activation &activation, int slot, Object value) {
  if (&activation == first) {
    loseSlot(slot, activation.frame.slot(slot));
    activation.untouched.reset(slot);
  }
  activation.frame.exchangeSlot(slot, std::move(value));
}

void RecordingControl::loseSlot(int slot, PyObject *value) {
  if (!first->owning[slot]) return;
  first->owning.reset(slot);
  const bool isGuarded = slot >= first->code.localCount || !first->untouched[slot];
  if (!isGuarded || (value && !isAtom(value) && !isUnique(value)))
    heap().loseSlot(slot, value, first->fragile[slot]);
}

/// Whether an object may have died in eager code, which the recorder and a replay keep alive.
bool RecordingControl::hasLostFragile() {
  const Frame frame = first->frame;
  for (auto [index, value] : llvm::enumerate(first->initialStack))
    if (const int slot = first->code.localCount + static_cast<int>(index);
        slot >= frame.slotCount() || frame.slot(slot) != value)
      loseSlot(slot, value);
  return llvm::any_of(heap().fragile, [&](PyObject *object) {
    for (const Activation *activation = stack.top; activation != first->caller;
         activation = activation->caller)
      for (int slot = 0; slot < activation->frame.slotCount(); ++slot)
        if (activation->frame.slot(slot) == object) return false;
    return true;
  });
}

} // namespace sot
