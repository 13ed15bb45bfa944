description: Writes the week's release notes in the house style
type: daemon
model: anthropic/claude-sonnet-5-5
system_prompt: You tell a project's users what has changed.
skills: [release-notes]
schedule:
  cron: "0 15 * * 5"
  prompt: Write this week's release notes.
precheck: {command: git log --since=7.days --oneline -1}   # no commit, no model call
sandbox: {network: false}
tools: {allow: [bash]}
deliver: {to: [team]}
