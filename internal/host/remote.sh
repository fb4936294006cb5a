# shellcheck shell=sh
# The far end of an SSH connection. The client sends these functions, and then calls to them, to a shell that
# evaluates each line of its input. Nothing is stored on the host.
#
# All output goes to one pipe. A frame is a line, "\036NONCE ID KIND TEXT", short enough to be written atomically, so
# commands in the background may send theirs at any time. Whatever is not a frame was written in the foreground, and
# belongs to the next frame of the kind "result". The shell's own messages would be taken for that, so they are dropped.
exec 2>/dev/null
umask 077
: "${nonce?} ${mark?} ${id?}"
start=$PWD
failure=
trash=
opened=
# shellcheck disable=SC2034 # requests write a newline with it
nl='
'

frame() { printf '\036%s %s %s %s\n' "$nonce" "$id" "$1" "$2"; }
result() { frame result "$1"; }

# bulk SIZE takes a large request, which "read" would fetch a byte at a time. Since head may read ahead, the client
# sends nothing more until it hears of it.
bulk() {
	request=$(head -c "$1")
	[ "${#request}" -eq "$1" ] || exit
	frame received
	eval "$request"
	request=
}

# open_dir DIR makes NFS look again at the names in DIR. A stat does not, nor does opening "." from within.
open_dir() { [ -d "$1/" ] && true <"$1/"; }

# open_above PATH opens the nearest directory above PATH that exists.
open_above() {
	above=${1%/*}
	until open_dir "$above" || [ -z "$above" ]; do above=${above%/*}; done
	return 0
}

# seen PATH may answer from the cache. The answer of there is fresh, as are the no of found and the yes of taken.
seen() { [ -e "$1" ] || [ -L "$1" ]; }
there() { open_above "$1" && seen "$1"; }
taken() { seen "$1" && there "$1"; }
found() {
	seen "$1" && return
	# One opening serves a run of missing names in one request.
	[ "$opened" != "$id${1%/*}" ] && opened=$id${1%/*} && there "$1"
}

# absent PATH reports why PATH cannot be seen. Behind a directory that may not be searched, it may well exist.
absent() {
	above=$1
	while [ -n "$above" ] && [ ! -e "$above" ]; do above=${above%/*}; done
	if [ ! -d "$above/" ]; then
		result not-directory
	elif [ ! -x "$above/" ]; then
		result denied
	else
		result "${2:-missing}"
	fi
}

# unfit PATH WHY reports something that was seen and cannot be used. Only the cache may have had it.
unfit() { if there "$1"; then result "$2"; else absent "$1"; fi; }

revalidate() { open_dir "$1" || { found "$1" && open_dir "$1"; }; }

revalidate_all() {
	for path; do
		revalidate "$path"
		result ok
	done
}

list() {
	revalidate "$1"
	if [ ! -e "$1" ]; then
		absent "$1"
	elif [ ! -d "$1" ]; then
		unfit "$1" not-directory
	elif [ -r "$1" ] && cd -P "$1"; then
		set -- *
		if [ $# -gt 1 ] || [ -e "$1" ] || [ -L "$1" ]; then printf '%s\000' "$@"; fi
		cd / && result ok
	else
		unfit "$1" denied
	fi
}

readable() {
	if ! found "$1" || [ ! -e "$1" ]; then
		absent "$1"
	elif [ ! -f "$1" ]; then
		unfit "$1" not-regular
	elif [ ! -r "$1" ]; then
		unfit "$1" denied
	else
		return 0
	fi
	return 1
}

read_whole() {
	readable "$1" || return
	if cat "$1" 2>&1; then result ok; else unfit "$1" failed; fi
}

# read_span PATH OFFSET LIMIT takes the size from the opened file, since a stat may be a minute old.
read_span() {
	readable "$1" || return
	if ! size=$(exec wc -c 2>&1 <"$1"); then
		printf %s "$size"
		unfit "$1" failed
		return
	fi
	size=$((size + 0))
	from=$(($2 < 0 ? size + $2 : $2))
	from=$((from < 0 ? 0 : from))
	length=$(($3 > 0 && $3 < size - from ? $3 : size - from))
	if [ "$length" -gt 0 ]; then tail -c "+$((from + 1))" "$1" | head -c "$length"; fi
	result "ok $size"
}

# put PATH MODE FORMAT writes a new file, unless an earlier step has failed. Data goes through cat because a shell
# ignores errors from close, which is where NFS reports a full disk.
put() {
	[ -z "$failure" ] || return
	set -C
	# shellcheck disable=SC2059,SC2069
	if [ -z "$3" ]; then true 2>&1 >"$1"; else printf "$3" | cat 2>&1 >"$1"; fi &&
		{ [ "$2" = 600 ] || chmod "$2" "$1" 2>&1; } || failure=failed
	set +C
}

# stage DIR DIRECTORY... begins to publish DIR.
stage() {
	failure=
	if taken "$1"; then
		failure=exists
	else
		shift
		mkdir -p "$@" 2>&1 || failure=failed
	fi
}

# publish STAGE PARENT NAME moves STAGE/NAME into PARENT. Told the new name instead, mv would move it inside a rival's
# directory. The outcome is read from the files, since a rename that NFS retransmits fails against its own result.
publish() {
	if [ -z "$failure" ]; then
		mv -f "$1/$3" "$2/" 2>&1 || open_dir "$2"
		if [ ! -e "$2/$3" ]; then
			failure=failed
		elif [ -e "$1/$3" ]; then
			failure=exists
		fi
	fi
	rm -rf "$1"
	result "${failure:-ok}"
}

# create PATH DRAFT MODE FORMAT. An empty file is its own draft. As in publish, the files tell the outcome of a link.
create() {
	failure=
	if taken "$1"; then
		result exists
		return
	fi
	[ -d "${1%/*}/" ] || open_above "$1"
	put "$2" "$3" "$4"
	[ -n "$failure" ] || [ "$2" = "$1" ] || ln "$2" "$1" 2>&1
	# shellcheck disable=SC3013 # every sh has -ef
	if [ -z "$failure" ] && [ "$2" -ef "$1" ]; then
		result ok
	elif there "$1"; then
		result exists
	elif [ -d "${1%/*}/" ]; then
		result failed
	else
		absent "$1"
	fi
}

touch_all() { apply touch -c missing "$@"; }
delete_all() { apply rm -f ok "$@"; }

# apply PROGRAM OPTION IF_ABSENT PATH... runs the program once for all paths and, only if that fails, once for each.
apply() {
	program=$1 option=$2 if_absent=$3 failure=
	shift 3
	for path; do found "$path"; done
	printf '%s\000' "$@" | xargs -0 "$program" "$option" || failure=failed
	for path; do
		if [ -n "$failure" ] && seen "$path" && ! "$program" "$option" "$path" 2>&1; then
			result failed
		elif [ -e "$path" ]; then
			result ok
		else
			absent "$path" "$if_absent"
		fi
	done
}

# hide DIR SCRATCH NAME BESIDE moves DIR to SCRATCH/NAME, for purge. Failing that, it deletes DIR itself, under the name
# BESIDE if there is room for a name. What NFS keeps because it is open goes to SCRATCH, for which there is room by then.
hide() {
	if ! found "$1"; then
		absent "$1" ok
	elif move_to_scratch "$1" "$2" "$3" || ! there "$1"; then
		result ok
	elif why=$(mv -f "$1" "$4" 2>&1) || seen "$4"; then
		rm -rf "$4" || move_to_scratch "$4" "$2" "$3"
		result ok
	else
		case $why in
		*'No space left on device' | *'uota exceeded') rm -rf "$1" 2>&1 || move_to_scratch "$1" "$2" "$3" ;;
		*) printf %s "$why" ;;
		esac
		if seen "$1"; then result failed; else result ok; fi
	fi
}

move_to_scratch() {
	[ -d "$2" ] || mkdir "$2"
	mv -f "$1" "$2/$3" || seen "$2/$3"
}

# sweep SCRATCH TIME NAME renames what was left there before TIME, so that purge takes it.
sweep() {
	for left in "$1"/[1-9]*-*; do
		made=${left##*/}
		if [ "${made%%-*}" -lt "$2" ]; then
			trash=$((trash + 1))
			mv -f "$left" "$1/$3-swept$trash"
		fi
	done
}

# purge NAME SCRATCH... deletes what has that prefix, and ends the request. That can be slow, so reads do not wait.
purge() {
	(
		name=$1
		shift
		for scratch; do printf '%s\000' "$scratch/$name"*; done |
			xargs -0 sh -c 'rm -rf "$@" || { chmod -R u+rwx "$@" && rm -rf "$@"; }' sh
		frame end
	) &
}

# relay KIND frames its input, in hexadecimal, up to the mark. A child left behind may keep the input open for ever.
relay() {
	sed "/^$mark\$/q" | od -An -v -tx1 | HEAD="$nonce $id $1" awk '
		function send() { printf "\036%s %s\n", ENVIRON["HEAD"], hex; fflush(); hex = "" }
		{ gsub(/[ \t]/, ""); hex = hex $0 }
		NR % 12 == 0 { send() }
		END { send() }'
}

# launch NAME=VALUE... -- PROGRAM ARG... becomes the program. Unlike env, export shows the values to no other user.
launch() {
	cd "$start" || cd / || exit
	unset PATH LC_ALL PWD OLDPWD
	while [ "$1" != -- ]; do
		command export "${1?}"
		shift
	done
	shift
	exec "$@" 2>&3 3>&- 4>&-
}

# find_program CANDIDATE... sets program, or ends the request.
find_program() {
	for program; do
		if [ -f "$program" ] && [ -x "$program" ]; then return; fi
	done
	result missing
	frame end
	return 1
}

# run FORMAT NAME=VALUE... -- PROGRAM ARG... runs the program in the background, with FORMAT as its input.
run() {
	input=$1
	shift
	{
		{
			{
				# shellcheck disable=SC2059
				printf "$input" | launch "$@"
				frame exit $? >&4
				# Some versions of sed look one line ahead.
				trap '' PIPE
				printf '\n%s\n\n' "$mark"
				printf '\n%s\n\n' "$mark" >&3
			} | relay stdout >&4
		} 3>&1 | relay stderr >&4
		frame end
	} 4>&1 &
	eval "pid$id=\$!"
}

# stop PID kills that child of this shell, or with no PID every child, with its descendants.
stop() {
	# shellcheck disable=SC2046
	kill -KILL $(ps -A -o pid= -o ppid= | awk -v shell=$$ -v only="$1" '
		function walk(pid,  n, i, child) {
			print pid
			n = split(children[pid], child)
			for (i = 1; i <= n; i++) walk(child[i])
		}
		{ children[$2] = children[$2] " " $1 }
		$2 == shell && (only == "" || $1 == only) { roots[$1] = 1 }
		END { for (pid in roots) walk(pid) }')
}

# release ID forgets a run, and abort ID stops it first.
release() {
	unset "pid$1"
	jobs >/dev/null
}

abort() {
	eval "stop \"\${pid$1:-0}\""
	release "$1"
}

trap 'stop ""' EXIT
trap exit HUP PIPE TERM
