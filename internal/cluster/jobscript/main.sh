# shellcheck shell=sh disable=SC2034,SC2154
# The entry point, which comes last: LIBRARY MODE RUN ARGUMENT...
#
# Reads: _m_cannot_record
# Sets:  _m_library _m_run _m_jobs _m_shell

_m_library=$0 _m_main_mode=$1 _m_run=$2 _m_jobs=${2%/*/*}
shift 2
# shellcheck disable=SC1091
command . "$_m_run/launch.sh" || exit "$_m_cannot_record"
# shellcheck disable=SC3028
if [ -n "${BASH_VERSION-}" ]; then _m_shell=$BASH; else _m_shell=$(command -v "$_m_shell") || _m_shell=/bin/sh; fi
"_m_${_m_main_mode}_main" "$@"
