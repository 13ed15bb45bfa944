replies:
  - call: bash
    with:
      command: |
        mkdir -p logs
        find logs -name '*.log' -mtime +7 -print -delete
        du -sh logs
  - text: "The old logs are seen to: {{1}}"
