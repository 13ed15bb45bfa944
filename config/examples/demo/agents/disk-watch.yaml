name: disk-watch
description: Costs nothing until the disk is more than 90% full
type: daemon
workdir: work/disk-watch
model: script/scripts/disk-watch.yaml
system_prompt: You warn of a disk that is filling up.
schedule:
  interval: 10s
  prompt: If the precheck shows a full disk, say so in one line. Otherwise say that all is well.
precheck:
  command: df -P / | awk 'NR == 2 && $5 + 0 > 90 { print "/ is " $5 " full" }'
budget: {tokens_per_day: 50000}
tools: {allow: [bash]}
memory: {enabled: false}
