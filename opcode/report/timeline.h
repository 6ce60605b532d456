// Where the time of one step goes. One part is current at any moment, so the parts add up.
#pragma once

#include "opcode/replay/observer.h"
#include "opcode/report/catalog.h"

#include <llvm/Support/MathExtras.h>

namespace sot {

struct Activity {
  Part part = Part::Python;
  SiteId site = ownWork;
  PathId path = 0; ///< What comes before the site's own paths.

  int64_t key() const {
    return static_cast<int64_t>(part) | int64_t{site} << 3 | int64_t{path} << 35;
  }
};

class Timeline {
public:
  struct Work {
    int64_t calls = 1, bytes = 0, flops = 0;
  };

  explicit Timeline(int64_t time) : since(time) {}

  const Activity &current() const { return activity; }
  void begin(const Activity &next, int64_t time, const Work &work) {
    if (work.calls == 0 && next.key() == activity.key()) return;
    close(time);
    activity = next;
    const auto [entry, isNew] = positions.try_emplace(next.key(), totals.size());
    if (isNew) totals.push_back({next.key()});
    position = entry->second;
    Total &total = totals[position];
    total.calls += work.calls;
    if (llvm::AddOverflow(total.bytes, work.bytes, total.bytes)) total.bytes = INT64_MAX;
    if (llvm::AddOverflow(total.flops, work.flops, total.flops)) total.flops = INT64_MAX;
  }
  /// `(totals, spans)`, as bytes. Spans leave out what follows the first `mostSpans`.
  Object finish(int64_t time) {
    close(time);
    return makeTuple({bytesOf(totals), bytesOf(spans)});
  }

private:
  static constexpr size_t mostSpans = 1 << 16;
  struct Total {
    int64_t key, nanoseconds, calls, bytes, flops;
  };
  struct Span {
    int64_t key, begin, end;
  };

  template <typename T> static Object bytesOf(const std::vector<T> &items) {
    return own(PyBytes_FromStringAndSize(reinterpret_cast<const char *>(items.data()),
                                         static_cast<Py_ssize_t>(items.size() * sizeof(T))));
  }
  void close(int64_t time) {
    Total &total = totals[position];
    total.nanoseconds += time - since;
    if (spans.size() < mostSpans) spans.push_back({total.key, since, time});
    since = time;
  }

  Activity activity;
  int64_t since;
  size_t position = 0; ///< Of the current activity, in `totals`.
  std::vector<Total> totals{{activity.key()}};
  llvm::DenseMap<int64_t, size_t> positions{{activity.key(), 0}};
  std::vector<Span> spans;
};

} // namespace sot
