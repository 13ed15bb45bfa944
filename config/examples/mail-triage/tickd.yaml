# Put in your own mailbox, here and in agents/mail.yaml, and your own Telegram id.
# Needs ANTHROPIC_API_KEY, MAIL_PASSWORD and TG_TOKEN.
server: {require_token: true}
sinks:
  phone: {format: telegram, token_env: TG_TOKEN, chat: 12345, people: [12345]}
  outgoing: {format: mail, url: "smtps://me%40example.com@smtp.example.com", password_env: MAIL_PASSWORD}
defaults:
  alerts: {to: [phone]}
