// Tells when instances of some types are made, by a trampoline in their `tp_alloc`.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// Hears of some periods, and says how many the next call is for. It must not run Python code.
using Notify = int64_t (*)(int64_t weight, int64_t periods);

/// `notify` is called before the allocation that ends a `period`.
void watchAllocations(PyTypeObject *type, Notify notify, int64_t weight, int64_t period = 1);
/// Likewise for assignments to the items of one type, of which a loop may do nothing else.
void watchStores(PyTypeObject *type, Notify notify, int64_t weight, int64_t period);
/// Ends both.
void unwatchAllocations();
bool isWatchedType(PyTypeObject *type);

} // namespace sot
