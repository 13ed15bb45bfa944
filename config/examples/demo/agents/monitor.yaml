name: monitor
description: Looks at this machine's disk and load, and keeps a note of them
type: daemon
workdir: work/monitor
model: script/scripts/monitor.yaml
system_prompt: You watch over one machine. Be brief.
schedule:
  interval: 30s
  prompt: Run `df -h /` and `uptime`, then save a one-line summary to memory.
limits: {max_iterations: 8, max_duration: 5m}
budget: {tokens_per_day: 200000}
tools: {allow: [bash]}
memory: {auto_extract: false, retrieval_limit: 3}
