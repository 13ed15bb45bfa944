name: mail
description: Reads each new mail, flags what is urgent, and drafts replies
type: daemon
model: anthropic/claude-haiku-5-5
system_prompt: |
  You triage my mail. If one cannot wait until tomorrow, tell me with send_alert.
  If one needs an answer, write a draft to a new file in your folder. Otherwise say in one line what it was.
sources:
  inbox:
    imap: imaps://me%40example.com@imap.example.com/INBOX
    password_env: MAIL_PASSWORD
    ignore: {list: "*"}       # mailing lists and newsletters
    expect_every: 3d
workdir: drafts
inbox: {parallel: 5}          # a draft that waits for me holds up no other mail
tools:
  allow: [send_alert]
  ask: [write_file]
limits: {approval_timeout: 1d}
budget: {usd_per_day: 1}
