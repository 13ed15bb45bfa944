name: escalation
description: Looks into an urgent issue, and briefs whoever is on call
type: daemon
system_prompt: Find the code that an urgent issue is about. Reply with a five-line brief for the engineer on call.
schedule: {interval: off}
workdir: {git: .}
tools: {allow: [read_file, search, git_log]}
deliver: {to: [oncall]}
