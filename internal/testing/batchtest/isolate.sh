#!/bin/sh
# Usage, in a private mount namespace: isolate [SOURCE TARGET ro|rw]... -- COMMAND...
set -e
mount -t tmpfs none /mnt
while [ "$1" != -- ]; do
	mkdir -p "$2"
	mount --rbind "$1" "$2"
	if [ "$3" = ro ]; then
		mount -o remount,bind,ro "$2"
	fi
	shift 3
done
shift
exec "$@"
