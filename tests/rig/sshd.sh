#!/bin/bash
# A real sshd on loopback that stands for a login node. Run as root.
#   sshd.sh up | down
# The account gpuspawner gets there with:  ssh -F $LAB_DIR/ssh_config login
set -euo pipefail
umask 022
D=${LAB_DIR:-/var/tmp/gpuspawner-rig/sshd}
PORT=${LAB_PORT:-16822}

running() { [[ -f $D/pid && $(readlink "/proc/$(<"$D/pid")/exe") == /usr/sbin/sshd ]]; }

up() {
    running && return
    mkdir -p "$D" /run/sshd
    local key
    for key in host client; do
        [[ -f $D/$key ]] || ssh-keygen -q -t ed25519 -N '' -C "$key" -f "$D/$key"
    done
    chown gpuspawner "$D/client"
    echo "[127.0.0.1]:$PORT $(<"$D/host.pub")" >"$D/known_hosts"
    cat >"$D/ssh_config" <<CONF
Host login
    HostName 127.0.0.1
    Port $PORT
    IdentityFile $D/client
    UserKnownHostsFile $D/known_hosts
CONF
    # ForceCommand adds the chatter of a login script.
    cat >"$D/sshd_config" <<CONF
ListenAddress 127.0.0.1:$PORT
HostKey $D/host
PidFile $D/pid
AllowUsers gpuspawner
AuthorizedKeysFile $D/client.pub
AuthenticationMethods publickey
StrictModes no
UsePAM yes
ForceCommand echo "Welcome to the login node"; eval "\$SSH_ORIGINAL_COMMAND"
CONF
    /usr/sbin/sshd -f "$D/sshd_config" -E "$D/log"
}

case ${1:-} in
up) up ;;
down) ! running || kill "$(<"$D/pid")" ;;
*) echo "usage: sshd.sh up|down" >&2; exit 1 ;;
esac
