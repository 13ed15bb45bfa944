name: uptime
description: A plain cron job with no model
type: daemon
workdir: work/uptime
command: uptime
schedule: {cron: "* * * * *"}
