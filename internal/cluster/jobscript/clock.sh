# shellcheck shell=sh
# Time, in Unix milliseconds. A packed task must not pay a fork for it.

_m_ask_date() {
	_m_now=$(date +%s.%N)
	case $_m_now in
	*[!0-9.]* | *.) _m_now=${_m_now%.*}000 ;;
	*) _m_now=${_m_now%.*}${_m_now#*.} && _m_now=${_m_now%??????} ;;
	esac
}

_m_ask_uptime() {
	read -r _m_now _m_rest </proc/uptime
	_m_now=$((${_m_now%.*} * 1000 + 1${_m_now#*.}0 - 1000))
}

# _m_start_clock defines _m_clock, which sets _m_now.
# shellcheck disable=SC2317,SC3028
_m_start_clock() {
	if [ -n "${BASH_VERSION-}" ] && [ -n "${EPOCHREALTIME-}" ]; then
		_m_clock() {
			_m_now=$EPOCHREALTIME
			_m_now=${_m_now%%[!0-9]*}${_m_now#*[!0-9]}
			_m_now=${_m_now%???}
		}
	elif [ -r /proc/uptime ]; then
		_m_ask_date
		_m_booted=$_m_now
		_m_ask_uptime
		_m_booted=$((_m_booted - _m_now))
		_m_clock() {
			_m_ask_uptime
			_m_now=$((_m_booted + _m_now))
		}
	else
		_m_clock() { _m_ask_date; }
	fi
	_m_clock
}

# _m_nap MILLISECONDS sleeps, or less if a trapped signal comes. Where sleep takes no fractions, it rounds up.
_m_nap() {
	_m_rest=$((1000 + $1 % 1000))
	sleep "$(($1 / 1000)).${_m_rest#1}" 2>/dev/null &
	wait "$!" || case $? in
	1 | 2) sleep "$((($1 + 999) / 1000))" ;;
	*) kill -KILL "$!" 2>/dev/null ;;
	esac
}
