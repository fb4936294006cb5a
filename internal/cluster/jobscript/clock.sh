# shellcheck shell=sh disable=SC2034,SC2154
# Time, in Unix milliseconds. A packed task must not pay a fork for it.
#
# Reads: _m_sched_limit _m_sched_used _m_sched_id _m_record_grace _m_term
# Sets:  _m_now _m_limit_now _m_used_now

_m_clock_ask_date() {
	_m_now=$(date +%s.%N)
	case $_m_now in
	*[!0-9.]* | *.) _m_now=${_m_now%.*}000 ;;
	*) _m_now=${_m_now%.*}${_m_now#*.} && _m_now=${_m_now%??????} ;;
	esac
}

_m_clock_ask_uptime() {
	read -r _m_now _m_clock_rest </proc/uptime
	_m_now=$((${_m_now%.*} * 1000 + 1${_m_now#*.}0 - 1000))
}

# _m_clock_start defines _m_clock_read, which sets _m_now.
# shellcheck disable=SC2317,SC3028
_m_clock_start() {
	if [ -n "${BASH_VERSION-}" ] && [ -n "${EPOCHREALTIME-}" ]; then
		_m_clock_read() {
			_m_now=$EPOCHREALTIME
			_m_now=${_m_now%%[!0-9]*}${_m_now#*[!0-9]}
			_m_now=${_m_now%???}
		}
	elif [ -r /proc/uptime ]; then
		_m_clock_ask_date
		_m_clock_booted=$_m_now
		_m_clock_ask_uptime
		_m_clock_booted=$((_m_clock_booted - _m_now))
		_m_clock_read() {
			_m_clock_ask_uptime
			_m_now=$((_m_clock_booted + _m_now))
		}
	else
		_m_clock_read() { _m_clock_ask_date; }
	fi
	_m_clock_read
}

# _m_clock_nap MILLISECONDS sleeps, or less if a trapped signal comes. Where sleep takes no fractions, it rounds up.
_m_clock_nap() {
	_m_clock_rest=$((1000 + $1 % 1000))
	sleep "$(($1 / 1000)).${_m_clock_rest#1}" 2>/dev/null &
	wait "$!" || case $? in
	1 | 2) sleep "$((($1 + 999) / 1000))" ;;
	*) kill -KILL "$!" 2>/dev/null ;;
	esac
}

# _m_clock_persist COMMAND... repeats a write until it works, since a disk may be full for only a moment.
_m_clock_persist() {
	_m_clock_waited=0
	until "$@"; do
		if [ -n "$_m_term" ] || [ "$_m_clock_waited" -ge "$_m_record_grace" ]; then return 1; fi
		_m_clock_nap 1000
		_m_clock_waited=$((_m_clock_waited + 1000))
		_m_clock_read
	done
}

# _m_clock_ask_scheduler sets _m_limit_now to the job's present time limit, and _m_used_now to the time that counts
# against it, or to -1. It fails if the scheduler does not say.
_m_clock_ask_scheduler() {
	_m_sched_ask_time "$_m_sched_id" || return 1
	_m_clock_parse "$_m_sched_used" || _m_clock_span=-1
	_m_used_now=$_m_clock_span
	_m_clock_parse "$_m_sched_limit" || return 1
	_m_limit_now=$_m_clock_span
}

# _m_clock_parse TEXT reads [DAYS-][HOURS:]MINUTES:SECONDS, or UNLIMITED as ten years, into _m_clock_span.
_m_clock_parse() {
	case $1 in
	UNLIMITED) set -- 3650-0:0 ;;
	'' | *[!0-9:-]*) return 1 ;;
	esac
	_m_clock_days=0 _m_clock_span=0 _m_clock_rest=${1#*-}:
	case $1 in *-*) _m_clock_days=${1%%-*} ;; esac
	while [ -n "$_m_clock_rest" ]; do
		_m_clock_field=${_m_clock_rest%%:*} _m_clock_rest=${_m_clock_rest#*:}
		# A leading zero would make the number octal.
		_m_clock_span=$((_m_clock_span * 60 + ${_m_clock_field#0} + 0))
	done
	_m_clock_span=$(((_m_clock_days * 86400 + _m_clock_span) * 1000))
}
