description: Has Claude Code mend the main branch when its tests fail, on a branch for you to review
type: daemon
worker: {acp: [claude-agent-acp]}
credentials: [ANTHROPIC_API_KEY]
system_prompt: |
  You keep a repository's tests passing. Make the smallest change that mends the cause, and never weaken a test.
  Commit it, and reply with what was wrong.
schedule:
  cron: "0 5 * * *"
  prompt: The precheck shows what fails.
workdir: {git: ~/src/app, from: main}
precheck: {command: make test, wake_on: failure, timeout: 20m}   # while the tests pass, it is not started
postcheck: {command: make test, timeout: 20m}
limits: {max_duration: 1h, max_iterations: 300}
sandbox:
  network: [api.anthropic.com]
tools: {allow: [bash, files, edit, search]}
deliver: {to: [team]}
budget: {usd_per_day: 10}
