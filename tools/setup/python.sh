# Interpreters, virtual environments and Python packages. Sourced by tools/dev.

PYTHON_VERSIONS=(3.11 3.12 3.13 3.14 3.15)
# Interpreters and toolchains, which all checkouts share.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/sot

# is_current STAMP TEXT: whether a step that records what it installed is done.
is_current() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# Prints nothing for a command that does not run, such as a version manager's inactive shim.
version_of() {
  "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || true
}

is_supported() {
  [[ " ${PYTHON_VERSIONS[*]} " == *" $1 "* ]]
}

# Sets `interpreter` to a Python of the given version, from PATH or else from conda-forge.
find_interpreter() {
  local version=$1 prefix=$CACHE/python-$1
  for interpreter in "python$version" "$prefix/bin/python"; do
    [[ $(version_of "$interpreter") == "$version" ]] && return
  done
  command -v micromamba >/dev/null ||
    fail "Python $version is needed: put python$version on PATH, or install micromamba to fetch it"
  say "Installing Python $version into $prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "python=$version" >&2 || fail "conda-forge did not provide Python $version"
}

# Sets `interpreter` to python3, or to the oldest supported Python if python3 is unsupported.
find_default_interpreter() {
  command -v python3 >/dev/null || need_packages python3
  interpreter=python3
  is_supported "$(version_of python3)" || find_interpreter "${PYTHON_VERSIONS[0]}"
}

# Debian ships the headers and the venv module apart from the interpreter.
complete_interpreter() {
  local version has_headers='import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
  version=$(version_of "$1")
  "$1" -c "$has_headers" || need_packages "python$version-dev"
  "$1" -c 'import ensurepip' 2>/dev/null || need_packages "python$version-venv"
}

# Sets `venv` and `python` for the given version, or for the default one if that is empty.
need_venv() {
  local version=$1 interpreter
  [[ -z $version ]] || is_supported "$version" ||
    fail "sot supports Python ${PYTHON_VERSIONS[*]}, not $version"

  venv=$root/.venv
  [[ -z $version || $(version_of "$venv/bin/python") == "$version" ]] || venv+=-$version
  python=$venv/bin/python
  if [[ -n $(version_of "$python") ]]; then
    complete_interpreter "$python"
    return
  fi

  if [[ -n $version ]]; then find_interpreter "$version"; else find_default_interpreter; fi
  complete_interpreter "$interpreter"
  say "Creating ${venv#"$root"/}"
  "$interpreter" -m venv --clear "$venv"
}

# Installs the named groups of pyproject.toml, unless this environment already got the same list.
need_requirements() {
  local group wanted stamp
  for group; do
    wanted=$("$python" "$root/tools/setup/requirements.py" "$group")
    stamp=$venv/requirements-$group.txt
    is_current "$stamp" "$wanted" && continue
    say "Installing Python packages: $group"
    flock "$venv" "$python" -m pip install --quiet --disable-pip-version-check \
      -r <(echo "$wanted") >&2
    echo "$wanted" >"$stamp"
  done
}

# Installs a group, without its dependencies, into the folder of that name in the environment.
need_overlay() {
  local wanted folder=$venv/$1
  wanted=$("$python" "$root/tools/setup/requirements.py" "$1")
  is_current "$folder/requirements.txt" "$wanted" && return
  say "Installing Python packages: $1"
  rm -rf "$folder"
  "$python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --target "$folder" -r <(echo "$wanted") >&2
  echo "$wanted" >"$folder/requirements.txt"
}
