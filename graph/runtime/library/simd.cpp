#include "graph/runtime/library/simd.h"

#include "graph/runtime/isa.h"

namespace sot::graph::library {

const Simd *&activeSimd() {
  static const Simd *active = [] {
#ifdef __x86_64__
    if (hostIsa() == Isa::Avx512) return &kAvx512;
    if (hostIsa() == Isa::Avx2) return &kAvx2;
#endif
    return &kBaseline;
  }();
  return active;
}

} // namespace sot::graph::library
