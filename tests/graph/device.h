// Lets the same tests check either back end. Under --fibers, their programs are compiled for CUDA
// and run on the host's fibers, which tests/fibers has.
#pragma once

#include "graph/compile.h"

namespace sot::graph::test {

inline Device testedDevice = Device::Cpu;

/// A function of tests/fibers/control.h. That library then stands in for the driver.
void *findInFibers(const char *name);
#define SOT_FIBERS(name)                                                                           \
  (*reinterpret_cast<decltype(&name)>(::sot::graph::test::findInFibers(#name)))

/// For the tested device; without traps for CUDA. Its PTX also goes into SOT_TEST_PTX_DIR, if set.
std::unique_ptr<Executable> compileForTest(Graph graph, Target target = {});

/// On the program's device. For CUDA the arena is guarded, and a failed assertion gives false.
bool runForTest(const Executable &program, Arguments arguments);

} // namespace sot::graph::test
