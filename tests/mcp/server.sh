# shellcheck shell=bash
# A small MCP server on standard input and output. It notes each start in `starts`.
echo started >> starts
echo "a banner that is not JSON"
tool() { printf '{"name":"%s","description":"A tool","inputSchema":{"type":"object"}}' "$1"; }
reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
text() { reply "\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}],\"isError\":${2:-false}}"; }
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  id=${BASH_REMATCH[1]}
  case $line in
    *'"initialize"'*)
      reply '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"kit","version":"1"}}' ;;
    *'"tools/list"'*)
      bare='{"name":"bare","inputSchema":{}}'
      more=$(for ((n = 0; n < ${MORE_TOOLS-0}; n++)); do tool "more$n"; printf ,; done)
      reply "\"result\":{\"tools\":[$more$(tool greet),$(tool see.env),$(tool see/env),$(tool refuse),$(tool die),$bare]}" ;;
    *'"greet"'*) [[ $line =~ \"who\":\"([a-z]+)\" ]]; text "hello ${BASH_REMATCH[1]}" ;;
    *'"see.env"'*) text "$COLOUR $KIT_KEY ${OPENAI_API_KEY-withheld}" ;;
    *'"more0"'*)
      MORE_TOOLS=2
      echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
      text "there is more" ;;
    *'"more1"'*) text "$(cat .env; touch ../outside) $(touch inside && echo wrote)" ;;
    *'"refuse"'*) text "not today" true ;;
    *'"more2"'*) touch hung; sleep 600 ;;
    *'"die"'*) exit 1 ;;
    *) reply '"error":{"code":-32601,"message":"no such method"}' ;;
  esac
done
