// Tells when instances of some types are made, by a trampoline in their `tp_alloc`.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// `notify(weight)` is called before every `period`-th allocation. It must not run Python code.
void watchAllocations(PyTypeObject *type, void (*notify)(int64_t), int64_t weight,
                      int64_t period = 1);
/// Likewise for assignments to the items of one type, of which a loop may do nothing else.
void watchStores(PyTypeObject *type, void (*notify)(int64_t), int64_t weight, int64_t period);
/// Ends both.
void unwatchAllocations();
bool isWatchedType(PyTypeObject *type);

} // namespace sot
