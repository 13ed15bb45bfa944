# Needs ANTHROPIC_API_KEY, SLACK_URL, and a secret of your own in ALERTMANAGER_TOKEN. Give Alertmanager this receiver:
#
#   webhook_configs:
#     - url: http://127.0.0.1:5050/hooks/alertmanager
#       http_config: {authorization: {credentials: THAT_SECRET}}
server: {require_token: true}
hooks:
  alertmanager:
    agent: on-call
    verify: bearer
    secret_env: ALERTMANAGER_TOKEN
    summary: "{status}: {commonLabels.alertname} on {alerts.labels.instance}"
    group: {by: [status, commonLabels.alertname], wait: 30s, cooldown: 15m}
sinks:
  team: {url_env: SLACK_URL, format: slack}
defaults:
  alerts: {to: [team]}
