#include "opcode/report/timeline.h"

#include <llvm/Support/MathExtras.h>

namespace sot {

namespace {

int64_t keyOf(const Activity &activity) {
  return static_cast<int64_t>(activity.part) | int64_t{activity.site} << 3 |
         int64_t{activity.path} << 35;
}

template <typename T> Object bytesOf(const std::vector<T> &items) {
  return own(PyBytes_FromStringAndSize(reinterpret_cast<const char *>(items.data()),
                                       static_cast<Py_ssize_t>(items.size() * sizeof(T))));
}

} // namespace

Timeline::Timeline(int64_t time) : since(time), totals{{keyOf(activity)}} {
  positions[keyOf(activity)] = 0;
}

void Timeline::close(int64_t time) {
  Total &total = totals[position];
  total.nanoseconds += time - since;
  if (spans.size() < mostSpans) spans.push_back({total.key, since, time});
  since = time;
}

void Timeline::begin(const Activity &next, int64_t time, const Work &work) {
  if (work.calls == 0 && keyOf(next) == keyOf(activity)) return;
  close(time);
  activity = next;
  const auto [entry, isNew] = positions.try_emplace(keyOf(next), totals.size());
  if (isNew) totals.push_back({keyOf(next)});
  position = entry->second;
  Total &total = totals[position];
  total.calls += work.calls;
  if (llvm::AddOverflow(total.bytes, work.bytes, total.bytes)) total.bytes = INT64_MAX;
  if (llvm::AddOverflow(total.flops, work.flops, total.flops)) total.flops = INT64_MAX;
}

Object Timeline::finish(int64_t time) {
  close(time);
  return makeTuple({bytesOf(totals), bytesOf(spans)});
}

} // namespace sot
