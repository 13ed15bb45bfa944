# Put your mailbox in agents/mail.yaml. Needs ANTHROPIC_API_KEY, MAIL_PASSWORD and SLACK_URL.
server: {require_token: true}
sinks:
  me: {url_env: SLACK_URL, format: slack}
defaults:
  alerts: {to: [me]}
