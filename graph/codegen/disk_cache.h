#pragma once

#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <optional>
#include <string>

namespace sot::graph {

/// A folder of values by key, shared between processes. Whatever goes wrong is a miss. Since the
/// values are machine code, a folder or file that another user could have written is never read.
class DiskCache {
public:
  static constexpr uint64_t kDefaultMaxBytes = uint64_t{256} << 20;

  /// With an empty `folder`, nothing is kept.
  explicit DiskCache(std::string folder, uint64_t maxBytes = kDefaultMaxBytes)
      : folder_(std::move(folder)), maxBytes_(maxBytes) {}

  std::optional<std::string> load(llvm::StringRef key) const;
  /// May remove the entries that were used least recently.
  void store(llvm::StringRef key, llvm::StringRef value);

private:
  std::string folder_;
  uint64_t maxBytes_;
  /// What may still be written before the folder is measured again.
  uint64_t allowance_ = 0;
};

} // namespace sot::graph
