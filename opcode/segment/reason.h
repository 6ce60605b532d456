// Why a step ran in Python, or a frame was deoptimised.
#pragma once

#include <cstdint>
#include <string>

namespace sot {

/// `sot/_events.py` has the hint for each, under the same name.
#define SOT_REASONS(X)                                                                             \
  X(TensorData, "tensor data")                                                                     \
  X(UnknownCall, "unknown call")                                                                   \
  X(UnknownObject, "unknown object")                                                               \
  X(UnsupportedTensor, "unsupported tensor")                                                       \
  X(FrameworkMode, "framework mode")                                                               \
  X(Exception, "exception")                                                                        \
  X(ChangingLoop, "changing loop")                                                                 \
  X(EscapingObject, "escaping object")                                                             \
  X(Skipped, "skipped")                                                                            \
  X(Requested, "requested")                                                                        \
  X(UnsupportedCode, "unsupported code")                                                           \
  X(Limit, "limit")                                                                                \
  X(NoGain, "no gain")                                                                             \
  X(Traced, "traced")                                                                              \
  X(InternalFault, "internal fault")                                                               \
  X(GuardFailed, "guard failed")

enum class Category : uint8_t {
#define SOT_ENUMERATOR(name, text) name,
  SOT_REASONS(SOT_ENUMERATOR)
#undef SOT_ENUMERATOR
};

inline const char *categoryName(Category category) {
#define SOT_TEXT(name, text) text,
  constexpr const char *names[] = {SOT_REASONS(SOT_TEXT)};
#undef SOT_TEXT
  return names[static_cast<int>(category)];
}

struct Reason {
  Category category;
  std::string detail;
};

} // namespace sot
