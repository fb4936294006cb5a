# shellcheck shell=sh disable=SC2034,SC2154
# The output of a slot's tasks.
#
# A task writes to files of its own, so that one which truncates /dev/stdout harms no other. They are open as
# descriptors 5 and 6, and one that stays empty serves the next task too. From time to time the small ones are moved to
# the slot's archive, so that a million tasks do not leave a million files. They lie in the slot's own directory, since NFS
# looks every name up again in a directory that another writer has changed.
#
# Reads: _m_mine _m_newline
# Sets:  _m_out _m_err _m_wrote

_m_output_batch=128
_m_output_largest=262144 # a larger file stays where it is, since a copy would need its space twice

_m_output_start() {
	_m_out=0 _m_err=0 _m_wrote=1 _m_output_files='' _m_output_count=0 _m_output_archived=0
}

# _m_output_open replaces the files that the last task wrote to. _m_wrote is 0 for neither, 1 for both, 2 for the
# standard output and 3 for the standard error.
_m_output_open() {
	[ "$_m_out$_m_err" != 00 ] || [ -d "$_m_mine" ] || mkdir "$_m_mine" || return 1
	case $_m_wrote in [12]) command exec 5>>"$_m_mine/$_m_out.out" || return 1 ;; esac
	case $_m_wrote in [13]) command exec 6>>"$_m_mine/$_m_err.err" || return 1 ;; esac
	_m_wrote=0
}

# _m_output_keep sets _m_wrote for a task that has ended. It fails when it is time to archive.
_m_output_keep() {
	if [ -s "$_m_mine/$_m_out.out" ]; then
		_m_output_files="$_m_output_files $_m_out.out" _m_output_count=$((_m_output_count + 1))
		_m_wrote=2 _m_out=$((_m_out + 1))
	fi
	if [ -s "$_m_mine/$_m_err.err" ]; then
		_m_output_files="$_m_output_files $_m_err.err" _m_output_count=$((_m_output_count + 1))
		_m_wrote=$((_m_wrote == 2 ? 1 : 3)) _m_err=$((_m_err + 1))
	fi
	[ "$_m_output_count" -lt "$_m_output_batch" ]
}

# _m_output_archive appends the kept files to the archive, and says in the journal where each now lies. If that fails,
# the files stay, and can still be read.
# shellcheck disable=SC2046,SC2086 # the names are numbers and dots
_m_output_archive() {
	[ -n "$_m_output_files" ] || return 0
	# NFS would hide a file that is removed while it is open, and not free it.
	case $_m_wrote in [12]) exec 5>&- ;; esac
	case $_m_wrote in [13]) exec 6>&- ;; esac
	# This node has written the files, so it need not ask the file server for their sizes. Only a recent stat can be told
	# so, and wc opens each file.
	set -- $(cd "$_m_mine" && exec 2>/dev/null &&
		{ stat --cached=always -c '%s %n' $_m_output_files || stat -c '%s %n' $_m_output_files || wc -c $_m_output_files; })
	_m_output_files='' _m_output_count=0 _m_output_moved='' _m_output_lines='' _m_output_at=$_m_output_archived
	while [ "$#" -ge 2 ]; do
		if [ "$2" != total ] && [ "$1" -le "$_m_output_largest" ]; then
			_m_output_lines="$_m_output_lines${_m_newline}A $2 $_m_output_at $1 ." _m_output_at=$((_m_output_at + $1))
			_m_output_moved="$_m_output_moved $2"
		fi
		shift 2
	done
	[ -n "$_m_output_moved" ] || return 0
	# The size is checked since a process that outlived its task may have written more, and would shift all the rest.
	if (cd "$_m_mine" && cat $_m_output_moved >>"$_m_mine.archive" &&
		[ $(stat -c %s "$_m_mine.archive" || wc -c <"$_m_mine.archive") = "$_m_output_at" ]); then
		_m_output_archived=$_m_output_at
		_m_slot_note "${_m_output_lines#"$_m_newline"}"
		(cd "$_m_mine" && exec rm -f $_m_output_moved)
	else
		dd if=/dev/null of="$_m_mine.archive" bs=1 seek="$_m_output_archived"
	fi 2>/dev/null
}

_m_output_finish() {
	_m_output_archive
	exec 5>&- 6>&-
	rm -f "$_m_mine/$_m_out.out" "$_m_mine/$_m_err.err"
	rmdir "$_m_mine" 2>/dev/null
}
