name: briefing
description: Sums up each morning what the feeds have brought
type: daemon
model: anthropic/claude-haiku-5-5
system_prompt: You write my morning briefing. Pick the five items that matter most, with a sentence and the link for each.
sources:
  news:
    feed: [https://blog.rust-lang.org/feed.xml, https://www.debian.org/security/dsa]
    every: 30m
    expect_every: 14d
# Entries wait for the slot, and a morning without any costs nothing.
schedule: {cron: "0 7 * * *", max_events_per_cycle: 100}
workdir: work/briefing
tools: {allow: [inbox_get]}
deliver: {to: [me]}
