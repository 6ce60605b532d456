// The memory that a run of steps takes in eager code, and as a region. A region makes all its
// outputs before it lets go of any input, where eager code frees as it goes.
#pragma once

#include "opcode/native/region.h"

namespace sot {

class Footprint {
public:
  explicit Footprint(const Segment &segment);

  /// The latest end, up to `limit`, of a region whose outputs take little more than eager's peak.
  size_t latestEnd(size_t begin, size_t limit) const;
  /// Whether its temporaries take a region well beyond eager's peak.
  bool holdsTooMuch(const Region &region) const;
  /// Whether the copies that make its writes safe could do that alone.
  bool writesMuch(const Region &region) const;

private:
  /// Of memory that the segment allocates. The first step makes it, and the second is its last
  /// user.
  struct Life {
    size_t first, last;
    int64_t bytes;
    /// From this step on it has taken the place of an older tensor, which is presumably as large.
    size_t replaces = SIZE_MAX;
  };
  /// For a region that ends after each of these steps, its outputs' bytes less eager's peak.
  std::vector<int64_t> excesses(size_t begin, size_t limit) const;
  int64_t bytesOf(const Layout &layout) const;

  const Segment &segment;
  std::vector<Life> lives;
};

} // namespace sot
