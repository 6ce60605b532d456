// The engine's side of `sot/psdb.py`, and of the other ways to demand translation.
#pragma once

#include "opcode/replay/translation.h"

namespace sot {

class RuleTable;

/// Makes an event of that kind an error while the code, or anything that it calls, runs.
void forbid(PyObject *code, Event::Kind kind);

/// Whether a break or fallback must raise: by `strict=True`, STRICT_MODE or `forbid`.
bool isError(const Event &event, const Translation &translation);
Object errorOf(const Event &event);

/// Whether calling this hands the frame back.
bool asksForFallback(PyObject *callable);

void addPsdbRules(RuleTable &table);

} // namespace sot
