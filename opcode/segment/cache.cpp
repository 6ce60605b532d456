#include "opcode/segment/cache.h"

namespace sot {

namespace {

size_t sharedGuards(const Segment &first, const Segment &second) {
  return std::ranges::mismatch(first.guards, second.guards).in1 - first.guards.begin();
}

} // namespace

void Entry::add(std::unique_ptr<Segment> segment) {
  Segment *added = segments.emplace_back(std::move(segment)).get();
  added->code = reinterpret_cast<PyCodeObject *>(code.get());
  added->position = position;
  Segment *closest = nullptr;
  size_t longest = 0;
  for (Segment *other = first; other; other = other->next)
    if (size_t shared = sharedGuards(*other, *added); shared >= longest) {
      closest = other;
      longest = shared;
    }
  if (!closest) {
    first = added;
    return;
  }
  added->next = closest->next;
  added->sharedWithNext = added->next ? sharedGuards(*added, *added->next) : 0;
  closest->next = added;
  closest->sharedWithNext = longest;
}

Entry &SegmentCache::entry(PyCodeObject *code, int position) {
  Entry *&found = index[{code, position}];
  if (!found) {
    found = entries.emplace_back(std::make_unique<Entry>()).get();
    found->code = share(code);
    found->position = position;
  }
  return *found;
}

void SegmentCache::forEachSegment(llvm::function_ref<void(Segment &)> visit) {
  // By index, since a visitor that runs Python lets other threads add more.
  for (size_t entry = 0; entry < entries.size(); ++entry) // NOLINT(modernize-loop-convert)
    for (size_t position = 0; position < entries[entry]->segments.size(); ++position)
      visit(*entries[entry]->segments[position]);
}

int SegmentCache::traverse(visitproc visit, void *argument) const {
  for (const auto &entry : entries)
    for (const auto &segment : entry->segments)
      for (const Object &object : segment->pool.references())
        if (int status = visit(object, argument)) return status;
  return 0;
}

} // namespace sot
