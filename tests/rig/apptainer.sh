#!/bin/bash
# Installs Apptainer from conda-forge, and makes an image for it. Run as root.
# The image is empty but for a mark: the host's programs are bound into it.
set -euo pipefail
umask 022
prefix=/opt/gpuspawner-rig/apptainer

[[ -e $prefix/image/in-the-image ]] && exit
rm -rf "$prefix"
micromamba create --quiet --yes --always-copy --prefix "$prefix" --channel conda-forge 'apptainer=1.4'
printf 'bind path = %s\n' /usr /opt /etc/alternatives >>"$prefix/etc/apptainer/apptainer.conf"
# A compute node's PATH has Apptainer, and the tools that it calls.
mkdir "$prefix/path"
printf '#!/bin/sh\nPATH=%s:/usr/bin:/bin exec apptainer "$@"\n' "$prefix/bin" >"$prefix/path/apptainer"
chmod 755 "$prefix/path/apptainer"

root=$prefix/draft
mkdir -p "$root"/{usr,opt,etc/alternatives,tmp,var/tmp,proc,sys,dev,home}
for name in bin sbin lib lib64; do ln -s "usr/$name" "$root/$name"; done
touch "$root"/etc/{passwd,group,hosts,resolv.conf,localtime} "$root/in-the-image"
# A folder, since a SIF file would need /dev/fuse.
"$prefix/path/apptainer" --quiet build --sandbox "$prefix/image" "$root"
