#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace sot::graph {

/// A flow network, cut by Dinic's algorithm.
class Network {
public:
  using Vertex = uint32_t;

  explicit Network(Vertex count) : leaving_(count) {}

  /// `capacity` may be infinite, but not on a whole path from the source to the sink.
  void connect(Vertex from, Vertex to, double capacity) {
    leaving_[from].push_back(edges_.size());
    edges_.push_back({to, capacity});
    leaving_[to].push_back(edges_.size());
    edges_.push_back({from, 0});
  }

  /// Finds the cheapest cut.
  void cut(Vertex source, Vertex sink) {
    for (findLevels(source); levels_[sink] >= 0; findLevels(source)) {
      exhausted_.assign(leaving_.size(), 0);
      while (push(source, sink, HUGE_VAL) > 0) continue;
    }
  }
  bool isWithSource(Vertex vertex) const { return levels_[vertex] >= 0; }

private:
  struct Edge {
    Vertex to;
    double room;
  };

  void findLevels(Vertex source) {
    levels_.assign(leaving_.size(), -1);
    levels_[source] = 0;
    std::vector<Vertex> queue = {source};
    for (size_t next = 0; next < queue.size(); ++next)
      for (const uint32_t position : leaving_[queue[next]])
        if (const Edge &edge = edges_[position]; edge.room > 0 && levels_[edge.to] < 0) {
          levels_[edge.to] = levels_[queue[next]] + 1;
          queue.push_back(edge.to);
        }
  }

  double push(Vertex from, Vertex sink, double most) {
    if (from == sink) return most;
    for (uint32_t &tried = exhausted_[from]; tried < leaving_[from].size(); ++tried) {
      const uint32_t position = leaving_[from][tried];
      Edge &edge = edges_[position];
      if (edge.room <= 0 || levels_[edge.to] != levels_[from] + 1) continue;
      if (const double flow = push(edge.to, sink, std::min(most, edge.room)); flow > 0) {
        edge.room -= flow;
        edges_[position ^ 1].room += flow;
        return flow;
      }
    }
    return 0;
  }

  /// An edge and its reverse differ in the lowest bit of their positions.
  std::vector<Edge> edges_;
  std::vector<std::vector<uint32_t>> leaving_;
  /// By vertex: its distance from the source or -1, and how many of its edges lead nowhere.
  std::vector<int> levels_;
  std::vector<uint32_t> exhausted_;
};

} // namespace sot::graph
