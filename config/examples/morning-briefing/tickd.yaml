# Put your feeds in agents/briefing.yaml. Needs ANTHROPIC_API_KEY and SLACK_URL.
server: {require_token: true}
sinks:
  me: {url_env: SLACK_URL, format: slack}
defaults:
  alerts: {to: [me]}
