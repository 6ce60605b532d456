#include "graph/cpu/processor.h"

#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>

namespace sot::graph {

Processor processorWith(Isa isa) {
  Processor processor{llvm::sys::getProcessTriple(), "generic"};
  const llvm::Triple triple(processor.triple);
  processor.hasFma = processor.convertsHalves = triple.isAArch64() || isa >= Isa::Avx2;
  if (triple.getArch() != llvm::Triple::x86_64) return processor;
  processor.cpu = "x86-64";
  processor.vectorBytes = 16U << static_cast<int>(isa);
  processor.hasAvx512 = isa == Isa::Avx512;
  if (isa >= Isa::Avx2) processor.features = "+avx2,+fma,+bmi,+bmi2,+f16c";
  if (isa >= Isa::Avx512) processor.features += ",+avx512f,+avx512bw,+avx512dq,+avx512vl";
  return processor;
}

const Processor &hostProcessor() {
  static const Processor processor = processorWith(hostIsa());
  return processor;
}

} // namespace sot::graph
