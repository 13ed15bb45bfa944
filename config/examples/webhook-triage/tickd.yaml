# Put this in a clone of your repository, name that in agents/triage.yaml, and point a GitHub webhook at /hooks/github.
# Needs ANTHROPIC_API_KEY, GH_HOOK (the webhook's secret), GH_TOKEN and SLACK_URL.
server: {require_token: true}
hooks:
  github:
    agent: triage
    verify: github
    secret_env: GH_HOOK
    match: {type: issues, action: [opened, reopened]}
    ignore: {sender.type: Bot}
sinks:
  oncall: {url_env: SLACK_URL, format: slack}
defaults:
  model: anthropic/claude-sonnet-5-5
  alerts: {to: [oncall]}
