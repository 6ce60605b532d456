// What tests can call in the library, beside the driver's functions. Its devices are 0 and 1, and
// device 2 is too old. A stream is any address, and memory is the host's.
#pragma once

#include <cstdint>

extern "C" {
#pragma GCC visibility push(default)

/// Whether blocks, warps and threads take their turns from last to first.
void fibersReverse(bool isReversed);
/// Adds to `bytes[0]` what warps ask of global memory, and to `bytes[1]` the sectors that hold
/// that. Null ends this.
void fibersCountTraffic(int64_t *bytes);
/// The launches that have run or been captured, and the modules that have been loaded.
int64_t fibersLaunches();
int64_t fibersModules();
/// Of the last launch.
int fibersLastDevice();
void *fibersLastStream();

/// Until the end, that stream's launches are kept rather than run, and what would break a real
/// capture fails. Replaying runs those of the last capture, and gives a CUresult.
void fibersBeginCapture(void *stream);
void fibersEndCapture();
int fibersReplay();

/// A copy of a framework's DLPack exchange table, by which all its tensors are on the claimed CUDA
/// device, and that stream is current. Until the next claim, some data can be kept on the host.
const void *fibersExchangeTable(const void *original);
void fibersClaim(int device, void *stream);
void fibersKeepOnHost(const void *data);

#pragma GCC visibility pop
}
