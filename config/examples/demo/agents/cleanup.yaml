name: cleanup
description: Asks before it removes anything, in a folder of its own
type: daemon
workdir: work/cleanup
model: script/scripts/cleanup.yaml
system_prompt: You keep a folder of logs small.
schedule: {cron: "30 3 * * *", prompt: Remove the logs that are over a week old.}
limits: {approval_timeout: 12h}
tools: {ask: [bash]}
