# Played in order, in place of a model. {{1}} is the output of the first call.
replies:
  - call: bash
    with: {command: "df -Ph / | awk 'NR == 2 { print $5 \" full, \" $4 \" free\" }'"}
  - call: bash
    with: {command: "uptime | sed 's/.*load averages*: //'"}
  - call: memory_write
    with: {content: "Disk {{1}}; load {{2}}", subject: this machine}
  - text: |
      **Disk** {{1}}; **load** {{2}}. Saved to memory.
