// What `tools/dev libfuzzer` runs. Each takes any bytes, and throws std::logic_error for a fault.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace sot::graph::test {

/// A text is either refused, or gives a graph that is well formed and that prints and parses back.
/// Returns whether it was accepted.
bool fuzzText(llvm::StringRef text);

/// Stores a value, damages its file as the bytes say, and loads it. That must give the value or a
/// miss, and storing must mend it. Returns whether the value survived.
bool fuzzCacheEntry(llvm::StringRef bytes);

} // namespace sot::graph::test
