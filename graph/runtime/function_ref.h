#pragma once

#include <type_traits>
#include <utility>

namespace sot::graph {

template <typename Signature> class FunctionRef;

/// A borrowed callable. The runtime does without LLVM's, and the standard one comes with C++26.
template <typename Result, typename... Parameters> class FunctionRef<Result(Parameters...)> {
public:
  FunctionRef() = default;
  template <typename Callable>
    requires(!std::is_same_v<Callable, FunctionRef>)
  FunctionRef(const Callable &callable)
      : callable_(&callable), call_([](const void *self, Parameters... arguments) -> Result {
          return (*static_cast<const Callable *>(self))(std::forward<Parameters>(arguments)...);
        }) {}

  Result operator()(Parameters... arguments) const {
    return call_(callable_, std::forward<Parameters>(arguments)...);
  }

private:
  const void *callable_ = nullptr;
  Result (*call_)(const void *, Parameters...) = nullptr;
};

} // namespace sot::graph
