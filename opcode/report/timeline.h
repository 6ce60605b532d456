// Where the time of one step goes. One part is current at any moment, so the parts add up.
#pragma once

#include "opcode/replay/observer.h"
#include "opcode/report/catalog.h"

namespace sot {

struct Activity {
  Part part = Part::Python;
  SiteId site = ownWork;
  PathId path = 0; ///< What comes before the site's own paths.
};

class Timeline {
public:
  struct Work {
    int64_t calls = 1, bytes = 0, flops = 0;
  };

  explicit Timeline(int64_t time);

  const Activity &current() const { return activity; }
  void begin(const Activity &next, int64_t time, const Work &work);
  /// `(totals, spans)`, as bytes. Spans leave out what follows the first `mostSpans`.
  Object finish(int64_t time);

private:
  static constexpr size_t mostSpans = 1 << 16;
  struct Total {
    int64_t key, nanoseconds, calls, bytes, flops;
  };
  struct Span {
    int64_t key, begin, end;
  };

  void close(int64_t time);

  Activity activity;
  int64_t since;
  size_t position = 0; ///< Of the current activity, in `totals`.
  std::vector<Total> totals;
  llvm::DenseMap<int64_t, size_t> positions;
  std::vector<Span> spans;
};

} // namespace sot
