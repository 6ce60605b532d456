#pragma once

#include "graph/ir/dim.h"

#include <llvm/ADT/StringRef.h>

namespace sot::graph {

/// Reads the tokens of one line of an IR's text. Throws std::invalid_argument for what it does not
/// expect.
class Scanner {
protected:
  [[noreturn]] void fail(llvm::StringRef expected) const;

  template <typename T> T known(std::optional<T> result, llvm::StringRef expected) const {
    if (!result) fail(expected);
    return *result;
  }

  /// Takes `token` and the spaces after it, if it comes next.
  bool accept(llvm::StringRef token);
  void expect(llvm::StringRef token);
  llvm::StringRef word();
  int64_t integer();
  /// Items with commas between them, and then `close`.
  void list(llvm::StringRef close, llvm::function_ref<void()> item);

  /// A Dim, as it prints itself.
  Dim sum();
  /// One term of that, with its sign.
  Dim product();
  /// "[s0, 3]"
  Shape dims();

  /// What is left of the line.
  llvm::StringRef rest_;

private:
  Dim symbol();
  Dim factor();

  int depth_ = 0;
};

} // namespace sot::graph
