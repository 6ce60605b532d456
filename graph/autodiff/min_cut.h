#pragma once

#include <cstdint>
#include <vector>

namespace sot::graph {

/// A flow network, cut by Dinic's algorithm.
class Network {
public:
  using Vertex = uint32_t;

  explicit Network(Vertex count) : leaving_(count) {}

  /// `capacity` may be infinite, but not on a whole path from the source to the sink.
  void connect(Vertex from, Vertex to, double capacity);
  /// For each vertex, whether the cheapest cut leaves it on the side of the source.
  std::vector<bool> cut(Vertex source, Vertex sink) &&;

private:
  struct Edge {
    Vertex to;
    double room;
  };

  void findLevels(Vertex source);
  double push(Vertex from, Vertex sink, double most);

  /// An edge and its reverse differ in the lowest bit of their positions.
  std::vector<Edge> edges_;
  std::vector<std::vector<uint32_t>> leaving_;
  /// By vertex: its distance from the source or -1, and how many of its edges lead nowhere.
  std::vector<int> levels_;
  std::vector<uint32_t> exhausted_;
};

} // namespace sot::graph
