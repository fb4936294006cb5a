#!/bin/sh
# shellcheck shell=sh disable=SC2016
# The job of "muster doctor". Its argument is the container runtime that the site names, if any.
echo "node $(uname -n)"
if bash -c 'command -v module' >/dev/null 2>&1; then
	if said=$(bash -c 'module list' 2>&1); then echo 'module works'; else echo "module fails: $said" | head -n 1; fi
fi
for runtime in ${1:-apptainer singularity podman docker}; do
	command -v "$runtime" >/dev/null || continue
	case $runtime in podman | docker) question=info ;; *) question=version ;; esac
	if said=$("$runtime" "$question" 2>&1); then echo "runtime works: $runtime"; else echo "runtime fails: $runtime: $said" | head -n 1; fi
	break
done
