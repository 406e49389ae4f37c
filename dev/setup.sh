#!/usr/bin/env bash
# Makes sure that the named programs are there. On Debian it installs those that are missing; elsewhere it names them.
set -euo pipefail

declare -a missing=()
for need in "$@"; do
  program=${need%%:*} package=${need#*:}
  if ! PATH="$PATH:/usr/sbin" command -v "$program" >/dev/null && ! compgen -G "/usr/lib/postgresql/*/bin/$program" >/dev/null; then
    missing+=("$package")
  fi
done
[ ${#missing[@]} -eq 0 ] && exit 0

as_root=()
if [ "$(id -u)" -ne 0 ]; then as_root=(sudo); fi
if [ ! -f /etc/debian_version ] || { [ "$(id -u)" -ne 0 ] && ! command -v sudo >/dev/null; }; then
  echo "Install these, which have these names on Debian, and run this again: ${missing[*]}" >&2
  exit 1
fi
echo "Installing ${missing[*]}" >&2
${as_root[@]+"${as_root[@]}"} apt-get update -qq
${as_root[@]+"${as_root[@]}"} env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
