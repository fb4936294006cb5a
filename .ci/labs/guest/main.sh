# shellcheck shell=bash
# Runs as root in the guest: sets it up, runs the lines of /lab/plan, leaves the number of failures, and powers off.
exec </dev/null >/dev/ttyS1 2>&1
stty -F /dev/ttyS1 raw
set -Eeu
trap 'echo "setting up the guest: $BASH_COMMAND failed"' ERR
# Setting the port waits until all that was written to it has been sent.
trap 'sync; stty -F /dev/ttyS1 raw; /busybox poweroff -f' EXIT
export PATH=/opt/bin:/usr/bin:/usr/sbin:/lab/programs

hosts=(login login2 c1 c2 g1 g2)

set_up_system() {
	mount -t cgroup2 cgroups /sys/fs/cgroup
	cp -a /lab/etc /etc
	install -d -m 1777 /tmp /dev/shm
	mkdir -p /run/hosts /var/lib/nfs/v4recovery /opt/bin /srv/nfs /nfs/{3,4.2} /etc/slurm
	ln -s ../run /var/run
	ln -s /proc/self/fd /dev/fd
	local fd=0 name
	for name in stdin stdout stderr; do ln -s "fd/$((fd++))" "/dev/$name"; done
	cat >/etc/passwd <<-END
		root:*:0:0::/:/bin/sh
		_rpc:*:101:65534::/:/bin/false
		tester:*:1000:1000::/home/tester:/bin/sh
	END
	printf 'root:*:0:\ntester:*:1000:\n' >/etc/group
	install -d -o tester -g tester /home/tester

	hostname guest
	echo 'hosts: files' >/etc/nsswitch.conf
	# srun listens at its host's address, and the nodes answer to the one that its calls come from.
	printf '127.0.0.1 %s\n' localhost guest "${hosts[@]}" >/etc/hosts
	# The C library resolves no IPv4 name for Slurm on a machine whose only address is 127.0.0.1.
	/busybox ifconfig lo up
	/busybox ifconfig lo:1 127.0.1.1
}

serve_nfs() {
	mount /dev/vda /srv/nfs
	install -d -o tester -g tester /srv/nfs/{3,4.2}
	mount -t nfsd none /proc/fs/nfsd
	touch /var/lib/nfs/etab
	install -d -o _rpc /run/rpcbind
	rpcbind
	exportfs -i -o rw,sync,fsid=root,no_subtree_check 127.0.0.0/8:/srv/nfs
	rpc.mountd
	rpc.nfsd --grace-time 10 --no-udp 16
}

# start_host NAME ADDRESS makes a client: a mount namespace, held by a process, whose mounts share no cache with any
# other's. NFS 4 tells clients apart by their host names and by the address at which they reach the server.
start_host() {
	local common=nosharecache,proto=tcp,addr=$2 holder
	holder=$(unshare --mount --uts sh -ec "
		hostname $1
		mount -i -t nfs -o $common,vers=3,mountproto=tcp,nolock $2:/srv/nfs/3 /nfs/3
		mount -i -t nfs -o $common,vers=4.2,clientaddr=$2 $2:/4.2 /nfs/4.2
		sleep infinity >/dev/null & echo \$!")
	ln -s "/proc/$holder/ns/mnt" "/run/hosts/$1"
}

# The tests start Slurms of their own, as the ordinary user, and the slurmd in their PATH puts each node on its host.
install_tools() {
	install -m 4755 /usr/bin/nsenter /opt/nsenter
	cat >/opt/bin/on <<-'END'
		#!/bin/sh
		namespace=/run/hosts/$1
		shift
		exec /opt/nsenter --mount="$namespace" -S 1000 -G 1000 env -C "$PWD" "$@"
	END
	cat >/opt/bin/slurmd <<-'END'
		#!/bin/sh
		case "$*" in *'-N '*) for node; do :; done && exec /opt/bin/on "$node" /usr/sbin/slurmd "$@" ;; esac
		exec /usr/sbin/slurmd "$@"
	END
	chmod +x /opt/bin/*
}

# Confining a job's memory takes root, so the guest has one such Slurm for all tests.
start_confining_slurm() {
	export SLURM_CONF=/etc/slurm/slurm.conf
	cp /lab/{slurm,cgroup}.conf /etc/slurm/
	local cgroups=/sys/fs/cgroup dir
	mkdir -p $cgroups/system.slice/slurmd /run/munge /var/spool/slurm/node
	# Slurm 22.05 does not see the last of the controllers, so pids follows those that it needs.
	for dir in $cgroups $cgroups/system.slice; do echo '+cpuset +cpu +memory +pids' >"$dir/cgroup.subtree_control"; done
	mungekey --keyfile /etc/munge.key
	munged --force --syslog --key-file /etc/munge.key --seed-file /run/munge/seed
	slurmctld
	echo $BASHPID >$cgroups/system.slice/slurmd/cgroup.procs
	nsenter --mount=/run/hosts/c1 /usr/sbin/slurmd -N c1 || { cat /var/spool/slurm/node.log && false; }
}

# Until its grace period ends, the server of NFS 4 lets no file be opened.
await_server() { on login sh -c 'true >/nfs/4.2/ready && rm /nfs/4.2/ready'; }

failures=0
# check TITLE COMMAND...
check() {
	printf '== %s (at %d s in the guest)\n' "$1" "$SECONDS"
	on login env -i "PATH=$PATH" HOME=/home/tester USER=tester MUSTER_REQUIRE_TOOLS=1 "${@:2}" || failures=$((failures + 1))
}

set_up_system
serve_nfs
for i in "${!hosts[@]}"; do start_host "${hosts[i]}" "127.0.2.$((i + 1))"; done
install_tools
(start_confining_slurm)
await_server
echo "Linux $(uname -r), with $(find /proc/fs/nfsd/clients -mindepth 1 -maxdepth 1 | wc -l) clients of NFS 4"
# shellcheck source=/dev/null
. /lab/plan
printf '== %d failed (at %d s in the guest)\n' "$failures" "$SECONDS"
echo "$failures" >/lab/failures
