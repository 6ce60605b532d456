# System packages, by their Debian and Ubuntu names. Sourced by tools/dev.

BUILD_PACKAGES=(g++ cmake ninja-build ccache llvm-19-dev libfmt-dev libzstd-dev zlib1g-dev)
TEST_PACKAGES=(libgtest-dev)
REPORT_PACKAGES=(chromium graphviz)
LIBFUZZER_PACKAGES=(clang-19 libclang-rt-19-dev)
LINT_PACKAGES=(git clang-format-19 clang-tidy-19)

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    fail "there is no sudo here; run this as root and try again: $*"
  fi
}

# Runs an installer. Commands that were started together take turns.
alone() {
  { flock 9 && "$@" 9>&-; } 9<"$root/tools/setup/system.sh"
}

# Installs those of the named packages that are missing.
need_packages() {
  # Elsewhere the names differ, and the build reports what it lacks.
  command -v apt-get >/dev/null || return 0

  local package missing=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0

  say "Installing system packages: ${missing[*]}"
  # One broken third-party source fails the update without affecting these packages.
  alone as_root apt-get update -qq || true
  alone as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "could not install ${missing[*]}; they are in Debian 12, Ubuntu 24.04 and later"
}
