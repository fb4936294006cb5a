#!/busybox sh
# shellcheck shell=sh
# The guest's first process. It leaves the initramfs, from which no other mount namespace could be entered, for a root
# in memory that has the real machine's /usr.
set -e
/busybox mkdir /bin /guest
/busybox --install -s /bin
# A module for hardware that is not emulated fails to load, and is not needed.
for module in /*.ko*; do insmod "$module" || :; done

mount -t tmpfs -o mode=0755 guest /guest
cd /guest
mkdir usr lab dev proc sys
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
cp /busybox .
mount -t devtmpfs dev dev
mount -t proc proc proc
mount -t sysfs sys sys
for tag in usr lab; do mount -t 9p -o trans=virtio,cache=loose,msize=262144 "$tag" "$tag"; done
exec switch_root /guest /usr/bin/bash /lab/main.sh
