// The work of a site on real objects.
#pragma once

#include "opcode/loops/code.h"

namespace sot::loops {

/// Gives the status that `performSite` describes. Throws what the instruction raises.
int64_t performInFull(Run &run, const Site &site);

/// Whether its instances have a length, and can be iterated over, without any code of the user's.
bool isPlainContainerClass(PyTypeObject *cls);

} // namespace sot::loops
