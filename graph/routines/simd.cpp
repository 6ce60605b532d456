#include "graph/routines/simd.h"

#include "graph/codegen/target.h"

namespace sot::graph::routines {

const Simd *&activeSimd() {
  static const Simd *active = [] {
#ifdef __x86_64__
    if (hostTarget().hasAvx512) return &kAvx512;
    if (hostTarget().hasFma) return &kAvx2;
#endif
    return &kBaseline;
  }();
  return active;
}

} // namespace sot::graph::routines
