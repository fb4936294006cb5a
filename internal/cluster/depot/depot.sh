# shellcheck shell=sh
# The far end of package depot: DEPOT FUNCTION ARGUMENT... The depot is the working directory.
#
# KEY/BATCH is a copy of an input. It is complete once KEY/BATCH.users is there, which has a file for each job that uses
# it. Whoever succeeds in removing that directory deletes the copy, and no BATCH is used twice, so no lock is needed.
# KEY.stamp names the content that a file of a client's had, and KEY.fetched is a link to the output that one came from.
depot=$1
shift
umask 077
mkdir -p "$depot" && cd "$depot" && true <. || exit

# discard removes the copies that its input names, and what refers to their content if they were its last.
# shellcheck disable=SC2016
discard() {
	list=$(cat)
	[ -n "$list" ] || return 0
	echo "$list" | xargs sh -c 'chmod -R u+w "$@"; rm -rf "$@"' sh 2>/dev/null
	for copy in $list; do
		for other in "${copy%/*}"/*.users; do [ ! -e "$other" ] || continue 2; done
		for stamp in "${copy%/*}"/*.stamp; do [ ! -e "$stamp" ] || echo "$stamp ${stamp#*/}"; done
	done | xargs rm -f
	for copy in $list; do echo "${copy%/*}"; done | xargs rmdir 2>/dev/null
	return 0
}

# commit JOB completes the copies that its input names.
commit() {
	list=$(cat)
	for copy in $list; do echo "$copy.users"; done | xargs mkdir || return
	for copy in $list; do true >"$copy.users/$1" || return; done
}

# use JOB KEY prints a copy of that content, which the job now uses. One that is newer than its directory has been
# changed, or partly purged.
use() {
	for users in "$2"/*.users; do
		copy=${users%.users}
		# shellcheck disable=SC3013
		if [ ! -e "$copy" ] || [ "$copy" -nt "$2" ] || { [ -d "$copy" ] && [ -n "$(find "$copy" -newer "$2" | head -c 1)" ]; }; then continue; fi
		if true 2>/dev/null >"$users/$1"; then
			echo "$copy"
			return 0
		fi
	done
	return 1
}

# claim JOB BATCH reads keys and stamps, and prints a line for each: the copy that the job now uses, or nothing.
claim() {
	keys=$(cat)
	for key in $keys; do
		content=$key
		[ ! -s "$key.stamp" ] || read -r content <"$key.stamp"
		use "$1" "$content" 2>/dev/null && continue
		if [ -e "$key.fetched" ] && mkdir -p "$key" && cp -RH "$key.fetched" "$key/$2" && chmod -R a-w "$key/$2" && echo "$key/$2" | commit "$1"; then
			echo "$key/$2"
		else
			[ ! -e "$key/$2" ] || echo "$key/$2" | discard
			echo
		fi
	done
}

# receive JOB reads a line of copies, and then an archive that holds them.
receive() {
	read -r copies
	# shellcheck disable=SC2016
	tar -xmpof - && for copy in $copies; do [ ! -d "$copy" ] || echo "$copy"; done |
		xargs sh -c '[ "$#" = 0 ] || find "$@" -type d -exec chmod a-w {} +' sh &&
		echo "$copies" | commit "$1" && return
	echo "$copies" | discard
	return 1
}

# remember reads pairs of a stamp and a key.
remember() {
	while read -r stamp key; do
		true >"$key/$stamp.stamp" && echo "$key" >"$stamp.stamp"
	done
}

# send WORK reads names, each ended by a NUL, and writes archives of those that exist there.
send() {
	cd "$1" 2>/dev/null && true <. || return 0
	# shellcheck disable=SC2016
	TAR_OPTIONS=--no-unquote xargs -0 -n 400 sh -c '
		for name; do
			shift
			[ -e "$name" ] || { true <"${name%/*}" && [ -e "$name" ]; } 2>/dev/null || continue
			set -- "$@" "$name"
		done
		[ "$#" = 0 ] || exec tar -cf - "$@"' sh
}

# note_fetched WORK reads pairs of a stamp and the name of an output, each ended by a NUL.
note_fetched() {
	# shellcheck disable=SC2016
	xargs -0 -n 2 sh -c 'true >"$0/$1.fetched" && rm -f "$1.fetched" && ln -s "$0/$2" "$1.fetched"' "$1"
}

# release reads the runs of jobs, each as JOB/NONCE, and lets go of all that they use.
release() {
	runs=$(cat)
	for run in $runs; do
		for fetched in "../$run"/work/*.fetched; do [ ! -e "$fetched" ] || echo "${fetched##*/}"; done
		grep -sE '^[0-9a-f]+/[a-z2-7]+$' "../$run/inputs" | sed "s|\$|.users/${run%/*}|"
	done | let_go
}

# let_go reads the files by which jobs use copies.
let_go() {
	marks=$(cat)
	echo "$marks" | xargs rm -f || return
	users=$(echo "$marks" | sed -n 's|/[^/]*$||p')
	echo "$users" | xargs rmdir 2>/dev/null
	for dir in $users; do [ -e "$dir" ] || echo "${dir%.users}"; done | discard
}

# sweep removes what a Submit or a Forget that was cut short has left, a day ago or more.
sweep() {
	find . -mindepth 2 -maxdepth 3 -path './*/*.users/*' -mtime +0 | sed 's|^\./||' | grep -E '^[0-9a-f]+/[a-z2-7]+\.users/[a-z2-7]+$' |
		while read -r mark; do [ -e "../${mark##*/}" ] || echo "$mark"; done | let_go
	find . -mindepth 2 -maxdepth 2 ! -name '*.*' -mtime +0 | sed 's|^\./||' | grep -E '^[0-9a-f]+/[a-z2-7]+$' |
		while read -r copy; do [ -e "$copy.users" ] || echo "$copy"; done | discard
}

"$@"
