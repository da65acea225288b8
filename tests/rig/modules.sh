#!/bin/bash
# Installs both environment-modules and Lmod. Run as root.
# Their Debian packages conflict, so Lmod's own folders are unpacked beside the other.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
get=(apt-get -qq -o DPkg::Lock::Timeout=600)

"${get[@]}" install -y --no-install-recommends --no-upgrade environment-modules tcl lua5.3 \
    lua-{filesystem,json,posix,term} >/dev/null
[[ -e /usr/share/lmod/lmod/init/bash ]] && exit
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT
chown _apt .
"${get[@]}" download lmod
dpkg-deb --fsys-tarfile lmod_*.deb | tar -x -C / ./usr/share/lmod ./usr/lib/lmod
