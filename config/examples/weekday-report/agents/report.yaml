name: report
description: Tells the team each weekday morning what changed in this repository
type: daemon
model: anthropic/claude-sonnet-5-5
system_prompt: You write a short morning report for a software team. Your reply is posted to Slack as it is.
schedule:
  cron: "0 9 * * 1-5"
  catch_up: 4h
  prompt: Summarise the commits since your last report in at most five bullet points.
workdir: {git: .}               # a clone, so that it sees only what is committed
precheck:
  command: git rev-parse HEAD   # no new commit, no model call
  wake_on: change
tools: {allow: [git_log, git_diff, read_file]}
budget: {tokens_per_day: 300000}
deliver: {to: [team]}
alerts: {to: [team]}
