name: mail
description: Reads each new mail, flags what is urgent, and drafts replies
type: daemon
model: anthropic/claude-haiku-5-5
system_prompt: |
  You triage my mail. If one needs an answer, draft it with mail_reply.
  Tell me, in one line, only of a mail that cannot wait until tomorrow.
sources:
  inbox:
    imap: imaps://me%40example.com@imap.example.com/INBOX
    password_env: MAIL_PASSWORD
    ignore: {list: "*"}       # mailing lists and newsletters
    expect_every: 3d
workdir: work/mail
inbox: {parallel: 5}          # a draft that waits for me holds up no other mail
mail: {sink: outgoing}
tools:
  allow: [memory]
  ask: [mail_reply]           # each draft comes to my phone, with buttons
deliver: {to: [phone], quiet: true}
limits: {approval_timeout: 1d}
budget: {usd_per_day: 1}
