// Devices, which go by the ordinals that the driver and the frameworks share.
#pragma once

#include <optional>
#include <string>

namespace sot::graph::cuda {

inline constexpr int kMaxDevices = 64;

/// Why kernels cannot run on a device, if they cannot. This loads the driver, but makes no context.
std::optional<std::string> findObstacle(int device);

/// Makes the device's primary context current, which is the one that the frameworks use.
class CurrentDevice {
public:
  /// Throws std::runtime_error.
  explicit CurrentDevice(int device);
  CurrentDevice(const CurrentDevice &) = delete;
  CurrentDevice &operator=(const CurrentDevice &) = delete;
  ~CurrentDevice();

private:
  bool hasPushed_ = false;
};

} // namespace sot::graph::cuda
