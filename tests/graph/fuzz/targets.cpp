#include "tests/graph/fuzz/targets.h"

#include "graph/codegen/disk_cache.h"
#include "graph/ops/verify.h"
#include "tests/graph/text/parse.h"

#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace sot::graph::test {
namespace {

namespace fs = std::filesystem;

void require(bool holds, const std::string &fault) {
  if (!holds) throw std::logic_error(fault);
}

struct TemporaryFolder {
  TemporaryFolder() { require(mkdtemp(path.data()) != nullptr, "cannot make " + path); }
  ~TemporaryFolder() { fs::remove_all(path); }

  std::string path = fs::temp_directory_path() / "sot-XXXXXX";
};

size_t takeByte(llvm::StringRef &bytes) {
  const size_t byte = bytes.empty() ? 0 : static_cast<unsigned char>(bytes.front());
  bytes = bytes.substr(1);
  return byte;
}

} // namespace

bool fuzzText(llvm::StringRef text) {
  Graph graph;
  try {
    graph = parse(text);
  } catch (const std::invalid_argument &) {
    return false;
  }
  verify(graph);
  const std::string printed = print(graph);
  require(print(parse(printed)) == printed, "this parses to another graph:\n" + printed);
  return true;
}

bool fuzzCacheEntry(llvm::StringRef bytes) {
  // Random files never pass the checksum, so the bytes are a value and a splice into its entry.
  const size_t position = takeByte(bytes), removed = takeByte(bytes), length = takeByte(bytes);
  const llvm::StringRef value = bytes.take_front(length), inserted = bytes.substr(length);

  static const TemporaryFolder folder;
  DiskCache cache(folder.path);
  cache.store("key", value);
  const fs::path entry = fs::directory_iterator(folder.path)->path();
  const std::string whole = (std::ostringstream() << std::ifstream(entry).rdbuf()).str();
  std::string damaged = whole;
  damaged.replace(std::min(position, whole.size()), removed, inserted.str());
  std::ofstream(entry) << damaged;

  const std::optional<std::string> loaded = cache.load("key");
  require(loaded ? *loaded == value : damaged != whole, "an entry gives the wrong answer");
  cache.store("key", value);
  require(cache.load("key") == value, "a damaged entry is not replaced");
  return loaded.has_value();
}

} // namespace sot::graph::test
