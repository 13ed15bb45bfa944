# Put your repository and its test command in agents/janitor.yaml. Needs ANTHROPIC_API_KEY and SLACK_URL.
server: {require_token: true}
sinks:
  team: {url_env: SLACK_URL, format: slack}
defaults:
  alerts: {to: [team]}
