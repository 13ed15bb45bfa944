description: Writes a customer's weekly report from the files in that customer's folder
for_each: customers.csv
type: daemon
model: anthropic/claude-sonnet-5-5
system_prompt: You look after {{company}}, and write in {{language}}.
schedule:
  cron: "0 8 * * 1"
  prompt: Sum up what the files that the precheck lists say.
workdir: customers/{{name}}
precheck: {command: find . -type f -mtime -7}   # no new file, no model call
sandbox: {network: false}
tools: {allow: [read_file, list_dir, search]}
deliver: {to: [team]}
budget: {usd_per_day: 1}
