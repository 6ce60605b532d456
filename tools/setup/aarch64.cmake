# Cross-builds for aarch64, against the Debian packages that tools/setup/aarch64.sh has unpacked.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_SYSROOT $ENV{QEMU_LD_PREFIX})
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64-static)
foreach(kind LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
# GCC would note each argument whose passing changed in an earlier release.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
# In a cross build, CMake does not ask the interpreter.
set(Python_INCLUDE_DIR ${CMAKE_SYSROOT}/usr/include/python3.11)
