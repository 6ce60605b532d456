#include "graph/runtime/library/simd.h"

#include "graph/cpu/processor.h"

namespace sot::graph::library {

const Simd *&activeSimd() {
  static const Simd *active = [] {
#ifdef __x86_64__
    if (hostProcessor().hasAvx512) return &kAvx512;
    if (hostProcessor().hasFma) return &kAvx2;
#endif
    return &kBaseline;
  }();
  return active;
}

} // namespace sot::graph::library
