#include "opcode/replay/cache.h"

#include "opcode/segment/miss.h"

namespace sot {

namespace {

size_t sharedGuards(const Segment &first, const Segment &second) {
  if (first.pool.hasExpired() || second.pool.hasExpired()) return 0;
  const ConstantPool::Pin pins[] = {ConstantPool::Pin(first.pool), ConstantPool::Pin(second.pool)};
  return std::ranges::mismatch(first.guards, second.guards).in1 - first.guards.begin();
}

bool isInLoop(const DecodedCode &code, int position) {
  return llvm::any_of(llvm::drop_begin(code.instructions, position), [&](const Instruction &jump) {
    return jump.target >= 0 && jump.target <= position;
  });
}

} // namespace

void Entry::add(std::unique_ptr<Segment> segment) {
  // A loop's first recording has that iteration's values as constants. It would be compiled for it
  // alone.
  if (loop && segments.size() == 1 && first->runs == 0 && first->hints.empty() &&
      !segment->hints.empty() && users == 0) {
    first = nullptr;
    const auto superseded = std::exchange(segments, {});
  }
  // A model that has met a second size would otherwise be compiled for the first one too.
  constexpr int64_t manyCalls = 128;
  if (!segment->hints.empty())
    for (const std::unique_ptr<Segment> &older : segments)
      older->deferred |= !older->planned && older->tensorCalls >= manyCalls &&
                         older->hints.size() < segment->hints.size();
  const Use inUse = use();
  Segment *added = segments.emplace_back(std::move(segment)).get();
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

void Entry::dropExpired() {
  if (users > 0) return;
  Segment *previous = nullptr;
  for (Segment *segment = first; segment; segment = segment->next) {
    if (!segment->pool.hasExpired()) {
      previous = segment;
      continue;
    }
    (previous ? previous->next : first) = segment->next;
    if (previous)
      previous->sharedWithNext = std::min(previous->sharedWithNext, segment->sharedWithNext);
  }
  // Freeing them may run finalisers, so it comes last.
  std::vector<std::unique_ptr<Segment>> expired;
  for (std::unique_ptr<Segment> &segment : segments)
    if (segment->pool.hasExpired()) expired.push_back(std::move(segment));
  std::erase(segments, nullptr);
  recordings -= static_cast<int>(expired.size());
}

std::string Entry::explainMiss(const EntryState &state) {
  std::string explanation = "a step warned or gave other sizes, or a loop became native";
  size_t furthest = 0;
  const Use inUse = use();
  for (const Segment *segment = first; segment; segment = segment->next) {
    if (segment->pool.hasExpired()) continue;
    const ConstantPool::Pin pin(segment->pool);
    Registers registers;
    makeRoom(registers, *segment);
    const size_t passed = checkGuards(segment->guards, 0, state, registers);
    if (passed == segment->guards.size() && exceedsSizeLimits(*segment, registers.symbols))
      return "the sizes have left the range that the kernels were made for";
    if (passed == segment->guards.size() || passed < furthest) continue;
    furthest = passed;
    explanation = explainFailure(*segment, segment->guards[passed], state, registers);
  }
  return explanation;
}

Entry &SegmentCache::entry(PyCodeObject *code, int position) {
  Entry *&found = index[{code, position}];
  if (!found) {
    found = entries.emplace_back(std::make_unique<Entry>()).get();
    found->code = share(code);
    found->position = position;
    if (position > 0 && isInLoop(decode(code), position)) found->loop.emplace();
  }
  return *found;
}

void SegmentCache::forEachSegment(llvm::function_ref<void(Segment &)> visit) {
  // By index, since a visitor that runs Python lets other threads add more.
  for (size_t index = 0; index < entries.size(); ++index) { // NOLINT(modernize-loop-convert)
    Entry &entry = *entries[index];
    const Entry::Use inUse = entry.use();
    for (size_t position = 0; position < entry.segments.size(); ++position)
      if (Segment &segment = *entry.segments[position]; !segment.pool.hasExpired()) {
        const ConstantPool::Pin pin(segment.pool);
        visit(segment);
      }
  }
}

void SegmentCache::reopen(PyCodeObject *code) {
  for (const auto &entry : entries) {
    if (code && entry->code != asObject(code)) continue;
    if (entry->loop) entry->loop.emplace();
    for (const auto &segment : entry->segments) segment->retired |= !segment->hints.empty();
  }
}

int SegmentCache::traverse(visitproc visit, void *argument) const {
  for (const auto &entry : entries)
    for (const auto &segment : entry->segments)
      for (const Object &object : segment->pool.references())
        if (int status = visit(object, argument)) return status;
  return 0;
}

} // namespace sot
