name: janitor
description: Mends the main branch when its tests fail, on a branch for you to review
type: daemon
model: anthropic/claude-sonnet-5-5
system_prompt: |
  You keep a repository's tests passing. Make the smallest change that mends the cause, and never weaken a test.
  Commit it. Reply with what was wrong, and the name of the branch.
schedule:
  cron: "0 5 * * *"
  prompt: The precheck shows what fails.
workdir: {git: ~/src/app, from: main}
precheck: {command: make test, wake_on: failure, timeout: 20m}   # while the tests pass, no model is called
postcheck: {command: make test, timeout: 20m}
limits: {max_duration: 1h}
sandbox:
  network: [pypi.org, files.pythonhosted.org, registry.npmjs.org]
  limits: {memory: 4GiB, temp: 2GiB}
tools: {allow: [bash, files, edit, search, git]}
deliver: {to: [team]}
budget: {usd_per_day: 5}
