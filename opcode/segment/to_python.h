// What the code that shows segments to Python builds its records from.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// It refers to the segment's constants, but not to the segment, and holds no input.
Object snapshotOf(const Segment &segment);

/// Bytes that are not UTF-8 are replaced.
inline Object string(llvm::StringRef text) {
  return own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

template <typename Range, typename Convert> Object listOf(const Range &range, Convert convert) {
  OwnedList items;
  for (const auto &item : range) items.add(convert(item));
  return makeList(items);
}

template <typename Range, typename Convert> Object tupleOf(const Range &range, Convert convert) {
  OwnedList items;
  for (const auto &item : range) items.add(convert(item));
  return makeTuple(items);
}

/// Pairs of a code object and a line, from the innermost call to the segment's first frame.
inline Object callStackOf(const Step &step) {
  OwnedList stack;
  for (const Location *place = &step.location; place && place->code; place = place->caller)
    stack.add(makeTuple({asObject(place->code), integer(place->line)}));
  return makeList(stack);
}

} // namespace sot
