# shellcheck shell=bash
# Sourced by every check: strict mode, the tools folder and Debian packages.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CI_TOOLS=${CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kernels-tools}
mkdir -p "$CI_TOOLS"

# Most builds here are made once and never debugged.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=0

# Each choice of packages and features is a build of its own, so checks keep to `--workspace` or this.
# shellcheck disable=SC2034
with_options=(--package kernels --package ui-tests --features 'kernels/ndarray,ui-tests/gpu')

# apt_install PACKAGE...: installs those that are missing.
apt_install() {
  local package missing=() elevate=()
  for package in "$@"; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || elevate=(sudo)
  local apt=(flock "$CI_TOOLS/apt.lock" "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  "${apt[@]}" update
  "${apt[@]}" -o DPkg::Lock::Timeout=600 install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# release_setting FOLDER KEY: a value of `[package.metadata]` in a folder of .ci/released.
release_setting() {
  cargo metadata --no-deps --format-version 1 --manifest-path "$1/Cargo.toml" |
    jq --exit-status --raw-output --arg key "$2" '.packages[0].metadata[$key]'
}
