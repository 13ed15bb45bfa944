name: on-call
description: Takes a first look at each alarm, and briefs the team
type: daemon
model: anthropic/claude-sonnet-5-5
system_prompt: |
  You take the first look at alarms. Search the runbooks in your folder for the alarm's name.
  Reply with what is affected, the likely cause, and the first thing to try, in five lines at most.
schedule: {interval: off}
inbox: {parallel: 3}
workdir: runbooks
tools: {allow: [read_file, search]}
deliver: {to: [team]}
budget: {usd_per_day: 5}
