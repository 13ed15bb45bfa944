name: triage
description: Labels new issues, and passes the urgent ones on
type: daemon
model: anthropic/claude-haiku-5-5
system_prompt: |
  You triage GitHub issues. Label each as bug, feature or question.
  If one reports an outage, data loss or a security hole, also send an event to the agent `escalation`.
schedule: {interval: off}
workdir: work/triage
env: {GH_REPO: OWNER/NAME}
sandbox: {network: [api.github.com]}
tools:
  allow: [send_event]
  ask: [close_issue]
custom_tools:
  label_issue:
    description: Add a label to an issue
    run: [gh, issue, edit, "{number}", --add-label, "{label}"]
    credentials: [GH_TOKEN]
  close_issue:
    description: Close an issue that is spam or a duplicate
    run: [gh, issue, close, "{number}"]
    credentials: [GH_TOKEN]
