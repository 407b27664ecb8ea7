# Runs a command as two MPI ranks, in network namespaces that a virtual cable joins.
# Start it with `unshare -rn`, so that all of this is private. Status 77 means "not allowed here".
unshare -n sleep 120 >/dev/null 2>&1 &
far=$!
trap 'kill $far' EXIT
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.02; done

ip link add cable type veth peer name cable netns $far || exit 77
plug() { echo "ip link set lo up && ip address add $1/24 dev cable && ip link set cable up"; }
sh -c "$(plug 10.99.0.1)" && nsenter -t $far -n sh -c "$(plug 10.99.0.2)" || exit 77

unshare -m mount -t sysfs sysfs /sys || exit 77
is_up() { "$@" ip -brief link show cable | grep -q " UP "; }
until is_up && is_up nsenter -t $far -n; do sleep 0.05; done

# No shared memory. UCX finds the cable in /sys, so each rank mounts that of its own namespace.
export MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self UCX_NET_DEVICES=cable FI_PROVIDER=tcp
mpiexec=$1
shift
set -- unshare -m sh -c 'mount -t sysfs sysfs /sys && exec "$@"' rank "$@"
"$mpiexec" -hosts 127.0.0.1 -localhost 127.0.0.1 -n 1 "$@" : -n 1 nsenter -t $far -n "$@"
