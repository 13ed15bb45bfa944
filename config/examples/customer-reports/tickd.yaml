# Put your customers in customers.csv. Needs ANTHROPIC_API_KEY and SLACK_URL.
server: {require_token: true}
sinks:
  team: {url_env: SLACK_URL, format: slack}
defaults:
  alerts: {to: [team]}
