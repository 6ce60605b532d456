# Builds for glibc 2.28, with the conda-forge packages that tools/package/conda.py has installed.
set(prefix $ENV{SOT_TOOLCHAIN})
set(CMAKE_C_COMPILER ${prefix}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${prefix}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${prefix})
set(SOT_STATIC ON CACHE BOOL "")
