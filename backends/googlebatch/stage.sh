# shellcheck shell=sh disable=SC2154,SC2034
# Moves a task's files between the mounted buckets and the VM's disk, since gcsfuse has neither modes nor links that
# last. It comes after the library of package staging, in an object that bucket.sh reads.
#
# Reads:  _m_stage_contents, where inputs are mounted; _m_stage_run; a list _m_stage_task_N for each of the service's
#         tasks; and the _m_vm_ names of supervise.sh.
# Offers: _m_stage_in and _m_stage_out, which sets _m_missing.
# Writes: out.TASK.TAG, an archive of each output and its sums; turn.N, one of the directory that the next turn gets.

_m_launch_utility() { PATH=/usr/bin:/bin:${PATH-} command "$@"; }

# GNU tar would read a backslash in a name as an escape, and BusyBox's knows no such option.
_m_stage_tar() { TAR_OPTIONS=--no-unquote tar "$@"; }

# _m_stage_store OBJECT DIRECTORY NAME... reads the archive back, since gcsfuse may fail only when the file is closed.
_m_stage_store() {
	_m_store_object=$_m_vm_work/$1
	shift
	if _m_stage_tar -cf "$_m_store_object" -C "$@" && tar -tf "$_m_store_object" >/dev/null; then return 0; fi
	rm -f "$_m_store_object"
	return 1
}

# _m_stage_tell TEXT makes an event of the task, which files.go reads.
_m_stage_tell() {
	printf '{"batch/custom/event":"muster-problem <%s>"}\n' "$(printf %.300s "$1" | tr -c 'A-Za-z0-9 _./:,+=@-' '?')" >&7
}

_m_fault() {
	_m_stage_tell "$1"
	_m_vm_not_started "$1"
}

_m_stage_list() { "_m_stage_task_$BATCH_TASK_INDEX"; }

# _m_stage_unpack CONTENT DIRECTORY
_m_stage_unpack() {
	[ ! -d "$2" ] || return 0
	_m_unpack_draft=$(mktemp -d "$2.XXXXXX") && tar -xopf "$_m_stage_contents/$1" -C "$_m_unpack_draft" &&
		chmod 755 "$_m_unpack_draft" && { [ -d "$2" ] || mv "$_m_unpack_draft" "$2"; }
}

# _m_stage_sent PATH OPTIONAL CONTENT ENTRY SHARED unpacks what all the tasks need once for each VM.
_m_stage_sent() {
	_m_sent_dir=$_m_vm_scratch/$3
	if $5; then _m_sent_dir=${_m_vm_scratch%/*}/muster.$_m_stage_run.$3; fi
	case $_m_files_step in
	link)
		{
			flock 8 2>/dev/null
			_m_stage_unpack "$3" "$_m_sent_dir"
		} 8>"$_m_sent_dir.lock" || _m_fault "the input $1 could not be copied from WorkBucket: is it gone, or is the disk full?"
		_m_files_in "$1" "$_m_sent_dir/$4" ''
		;;
	# The link would lead nowhere in the next turn, or for the next task in this Dir.
	unlink) if ! $5 || [ -z "$_m_files_dir" ]; then _m_stage_unlink "$_m_files_base/$1" "$_m_sent_dir/$4"; fi ;;
	esac
}

# shellcheck disable=SC3013
_m_stage_unlink() { if [ -L "$1" ] && [ "$1" -ef "$2" ]; then rm -f "$1"; fi; }

# _m_stage_mounted PATH OPTIONAL TARGET
_m_stage_mounted() { _m_files_in "$1" "$3" "$2"; }

# _m_stage_output PATH OPTIONAL TAG TARGET. The target is empty unless the Location is in a bucket.
_m_stage_output() {
	_m_output_sums=${_m_files_kept##*/}.$3
	case $_m_files_step in
	link | keep) _m_files_out "$1" "$3" "$2" ;;
	store)
		if [ -n "$4" ]; then
			:
		elif [ -e "$_m_files_work/$_m_output_sums" ]; then
			_m_stage_store "out.$_m_output_sums" "$_m_files_work" "$_m_output_sums" "${_m_files_kept##*/}/$1" ||
				_m_files_lack "$1" 'could not be kept in WorkBucket'
		elif [ "$_m_vm_turn" != 0 ]; then
			rm -f "$_m_vm_work/out.$_m_output_sums"
		fi
		;;
	publish)
		if [ -n "$4" ] && [ -e "$_m_files_work/$_m_output_sums" ]; then
			_m_stage_publish "$_m_files_kept/$1" "$4" || _m_files_lack "$1" 'could not be written to its Location'
		fi
		;;
	esac
}

# _m_stage_publish FROM TO adds a directory to what is there, and follows links, which a bucket does not have.
_m_stage_publish() {
	if [ -d "$1" ]; then
		mkdir -p "$2" && cp -RL "$1/." "$2"
	else
		mkdir -p "${2%/*}" && [ ! -d "$2" ] && cp "$1" "$2" && [ "$(wc -c <"$1")" = "$(wc -c <"$2")" ]
	fi
}

_m_stage_each() {
	_m_files_step=$1
	_m_stage_list
}

_m_stage_in() {
	for _m_in_parent in "${TMPDIR:-/var/tmp}" /var/tmp /tmp; do
		_m_vm_scratch=$(mktemp -d "$_m_in_parent/muster.XXXXXX" 2>/dev/null) && break
	done
	_m_files_work=$_m_vm_scratch/files/work
	{ [ -n "$_m_vm_scratch" ] && mkdir -p "$_m_files_work"; } || _m_fault 'cannot create a directory for the files'
	[ -z "$_m_files_dir" ] || [ -d "$_m_files_dir" ] || _m_fault "cannot enter the working directory $_m_files_dir"
	if [ "$_m_vm_turn" != 0 ]; then
		tar -xopf "$_m_vm_work/turn.$BATCH_TASK_INDEX" -C "$_m_files_work" || _m_fault 'the directory of the turn before was not kept'
		# Sums say that an output was kept in this turn.
		find "$_m_files_work" -maxdepth 1 -type f ! -name '*.old' -exec rm -f {} +
	fi
	_m_files_link _m_stage_list
	_m_files_enter _m_stage_list
}

# _m_stage_out CODE keeps the outputs however the command has ended, but lets only a success replace what a bucket has.
_m_stage_out() {
	_m_files_keep _m_stage_list
	_m_stage_each store
	if [ "$1" = 0 ] && [ -z "$_m_missing" ]; then _m_stage_each publish; fi
	if [ "$1" = 0 ] && [ -n "$_m_missing" ]; then _m_stage_tell "$_m_missing"; fi
	_m_stage_each unlink
	if $_m_vm_resume && { [ "$1" = 75 ] || [ "$1" = 171 ]; }; then
		_m_stage_store "turn.$BATCH_TASK_INDEX" "$_m_files_work" .
	fi
}
