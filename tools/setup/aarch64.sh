# An aarch64 system that qemu runs, with a Python environment. Sourced by tools/dev.

# The dynamic build of qemu 7.2 aborts when the child of a process with threads starts one.
CROSS_PACKAGES=(g++-aarch64-linux-gnu qemu-user-static mmdebstrap cmake ninja-build ccache)
SYSROOT_PACKAGES=libc6-dev,libgomp1,llvm-19-dev,libfmt-dev,libzstd-dev,zlib1g-dev,libgtest-dev
SYSROOT_PACKAGES+=,python3-minimal,libpython3-dev
# Debian 12 and its Python.
SYSROOT_SUITE=bookworm SYSROOT_PYTHON=3.11

# The packages are only unpacked: installed beside the host's, those of LLVM would replace them.
need_sysroot() {
  local sysroot=$1 link
  is_current "$sysroot/packages.txt" "$SYSROOT_SUITE $SYSROOT_PACKAGES" && return
  say "Unpacking arm64 packages into $sysroot"
  rm -rf "$sysroot" && mkdir -p "$sysroot"
  mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 \
    --include="$SYSROOT_PACKAGES" "$SYSROOT_SUITE" "$sysroot" >&2
  # qemu prefers a path that exists here to the host's.
  rm -rf "${sysroot:?}"/{bin,dev,etc,sbin,tmp,var}
  find "$sysroot" -lname '/*' | while read -r link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
  # LLVM names a library by its absolute path.
  sed -i "s|;/usr/lib/|;$sysroot/usr/lib/|g" "$sysroot/usr/lib/llvm-19/lib/cmake/llvm/LLVMExports.cmake"
  echo "$SYSROOT_SUITE $SYSROOT_PACKAGES" >"$sysroot/packages.txt"
}

# Moves `venv` and `python` from the host's environment to an emulated one with the named groups.
need_aarch64_venv() {
  local group wanted
  # Graviton 2's processor. qemu's default has pointer authentication, which is slow to emulate.
  export QEMU_LD_PREFIX=$CACHE/aarch64 QEMU_CPU=${QEMU_CPU:-neoverse-n1}
  need_sysroot "$QEMU_LD_PREFIX"
  venv=$root/.venv-aarch64
  wanted=$(for group; do "$python" "$root/tools/setup/requirements.py" "$group"; done)
  if ! is_current "$venv/requirements.txt" "$wanted"; then
    say "Installing Python packages for aarch64: $*"
    rm -rf "$venv" && mkdir -p "$venv/bin"
    "$python" -m pip install --quiet --disable-pip-version-check --only-binary :all: \
      --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
      --python-version "$SYSROOT_PYTHON" --target "$venv/lib/python$SYSROOT_PYTHON/site-packages" \
      -r <(echo "$wanted") >&2
    echo "$wanted" >"$venv/requirements.txt"
  fi
  python=$venv/bin/python
  printf '%s\n' "home = $QEMU_LD_PREFIX/usr/bin" "include-system-site-packages = false" \
    >"$venv/pyvenv.cfg"
  # Python takes this script for `sys.executable`, so child processes start without binfmt_misc.
  cat >"$python" <<END
#!/bin/sh
exec "$(command -v qemu-aarch64-static)" -L "$QEMU_LD_PREFIX" -cpu "$QEMU_CPU" -0 "\$0" \\
  "$QEMU_LD_PREFIX/usr/bin/python$SYSROOT_PYTHON" "\$@"
END
  chmod +x "$python"
}
