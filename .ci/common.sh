# shellcheck shell=bash
# Sourced by every check: strict mode, the tools folder and Debian packages.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CI_TOOLS=${CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kernels-tools}
mkdir -p "$CI_TOOLS"

# apt_install PACKAGE...: installs those that are missing.
apt_install() {
  local package missing=() elevate=()
  for package in "$@"; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || elevate=(sudo)
  "${elevate[@]}" apt-get update -qq
  "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
    install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
