#pragma once

#include <gtest/gtest.h>
#include <llvm/ADT/StringExtras.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace sot::graph::test {

/// Visits the text after each "=== title" line in the files of a folder of the tests.
inline void forEachCase(const char *folder, llvm::function_ref<void(llvm::StringRef)> visit) {
  int cases = 0;
  for (const auto &file :
       std::filesystem::directory_iterator(std::filesystem::path(SOT_TEST_DIR) / folder)) {
    std::stringstream stream;
    stream << std::ifstream(file.path()).rdbuf();
    const std::string content = stream.str();
    for (llvm::StringRef text : llvm::split(content, "=== ")) {
      if (text.empty()) continue;
      const auto [title, body] = text.split('\n');
      SCOPED_TRACE(title.str());
      visit(body);
      ++cases;
    }
  }
  EXPECT_GT(cases, 0);
}

} // namespace sot::graph::test
