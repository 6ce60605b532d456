#pragma once

#include "graph/ir/dim.h"
#include "graph/ir/dtype.h"

#include <llvm/ADT/StringMap.h>

namespace sot::graph::test {

/// Reads an IR's text line by line. Throws std::invalid_argument for what it does not expect.
class Scanner {
public:
  explicit Scanner(llvm::StringRef text) : text_(text) {}

protected:
  /// Calls `statement` until the text ends, and names the line in what that throws.
  void readAll(llvm::function_ref<void()> statement);
  /// Goes from the end of a line to the next that is not blank.
  void advance();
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

  /// All the rest of the line.
  int64_t literal(DType dtype);

  /// "%x", and "%x: f32".
  llvm::StringRef valueName();
  std::pair<llvm::StringRef, DType> declaration();
  /// Gives a name the number that `value` then returns for it.
  uint32_t bind(llvm::StringRef name, uint32_t id);
  uint32_t value();
  llvm::SmallVector<uint32_t, 3> values();

  /// What is left of the line.
  llvm::StringRef rest_;
  size_t indent_ = 0;
  bool isAtEnd_ = false;
  llvm::StringMap<uint32_t> names_;

private:
  template <typename Integer> Integer number(llvm::StringRef expected);
  Dim factor();

  llvm::StringRef text_;
  int lineNumber_ = 0, depth_ = 0;
};

} // namespace sot::graph::test
