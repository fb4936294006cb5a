# shellcheck shell=sh disable=SC2034
# run.sh MODE DIRECTORY ARGUMENT...

_m_mode=$1 _m_run=$2
shift 2
# shellcheck disable=SC3028
if [ -n "${BASH_VERSION-}" ]; then _m_shell=$BASH; else _m_shell=$(command -v "$_m_shell") || _m_shell=/bin/sh; fi
"_m_${_m_mode}_main" "$@"
