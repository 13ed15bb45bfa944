# Put your repository and its test command in agents/mender.yaml. Needs ANTHROPIC_API_KEY, SLACK_URL, and
# `npm install -g @agentclientprotocol/claude-agent-acp`.
server: {require_token: true}
sinks:
  team: {url_env: SLACK_URL, format: slack}
defaults:
  alerts: {to: [team]}
