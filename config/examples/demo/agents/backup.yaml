name: backup
description: Fails on its first run, on purpose, to show how that looks
type: daemon
workdir: work/backup
command: test -e ready || { touch ready; echo "The target is not ready." >&2; exit 1; }; echo Copied.
schedule: {interval: 5m}
