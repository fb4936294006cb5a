#!/bin/sh
# Every command of the stand-in is a link to this file. It hands the call to the server, which sends back the shell
# code that prints the reply and exits.
lab=${0%/bin/*}
command=${0##*/}
call=$lab/calls/$$

# Without a server, nobody would ever open the other end of the pipes.
read -r server <"$lab/pid" && kill -0 "$server" || exit 111

printf '%s\0' "$command" "$@" >"$call.args"
if [ "$command" = qsub ] && [ "$1" != --version ]; then
	cat >"$call.stdin"
fi
[ -p "$call.reply" ] || mkfifo "$call.reply"
echo $$ >"$lab/door"
# shellcheck source=/dev/null
. "$call.reply"
