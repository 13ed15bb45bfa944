name: monitor
description: Keeps an eye on this machine
type: daemon
model: anthropic/claude-sonnet-5-5   # needs ANTHROPIC_API_KEY
system_prompt: You watch over one machine. Be brief.
schedule:
  interval: 1h
  prompt: Check disk space and load. Save anything unusual to memory, and report in two lines.
workdir: work/monitor                # its commands start here, and see nothing else of the workspace
tools:
  allow: [bash]
budget:
  tokens_per_day: 200000
