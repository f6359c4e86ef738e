#!/usr/bin/env bash
# Runs the story in README.md, in a temporary folder. With --keep, everything then runs on until Ctrl-C.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
base=${BASE_PORT:-8700}
adk=${ADK_VENV:-$here/.venv}

for program in a2a-proxy python node npm redis-server curl; do
  command -v $program >/dev/null || { echo "This example needs $program on the PATH." >&2; exit 1; }
done
if [ ! -x "$adk/bin/opentelemetry-instrument" ]; then
  echo "Installing Google ADK into $adk"
  python -m venv "$adk"
  "$adk/bin/pip" install -q --disable-pip-version-check -r "$here/requirements.txt"
fi
[ -d "$here/node_modules/oidc-provider" ] || npm install --silent --prefix "$here"

work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$work"' EXIT
cd "$work"
cp "$here"/*.yaml .
export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1

# Each party has twelve ports: its agent's, then a balancer's and two replicas' for each listener.
planner=$((base + 12)) hotels=$((base + 24)) payments=$((base + 36))
redis=$((base + 1)) tap=$((base + 2))
url() { echo "http://127.0.0.1:$(($1))"; }

ISSUER=$(url base) PLANNER_URL=$(url planner+1)/
PLANNER=$(a2a-proxy keygen planner.key)
HOTELS=$(a2a-proxy keygen hotels.key)
PAYMENTS=$(a2a-proxy keygen payments.key)
export ISSUER PLANNER_URL PLANNER HOTELS PAYMENTS
cat > registry.yaml <<END
agents:
  - {did: "$PLANNER", name: planner}
  - {did: "$HOTELS", name: hotels, url: "$(url hotels+1)"}
  - {did: "$PAYMENTS", name: payments, url: "$(url payments+1)"}
END

start() {
  "$@" &
  started+=($!)
}

# Starts an agent. OpenTelemetry exports nothing, and is here only to pass the `baggage` header on.
agent() {
  PORT=${!1} OTEL_TRACES_EXPORTER=none OTEL_METRICS_EXPORTER=none OTEL_LOGS_EXPORTER=none \
    start "$adk/bin/opentelemetry-instrument" "$adk/bin/python" -m uvicorn "$1:app" \
    --app-dir "$here/agents" --port "${!1}" > "$1-agent.log" 2>&1
}

# Sets the variables of a party's config, for its replica 1 or 2.
configure() {
  local first=${!1}
  AGENT_URL=$(url first) INBOUND_URL=$(url first+1) OUTBOUND_URL=$(url first+4)
  [ "$1" != payments ] || AGENT_URL=$(url tap)
  export AGENT_URL INBOUND_URL OUTBOUND_URL REDIS_URL=redis://127.0.0.1:$redis/$(((first - base) / 12))
  export INBOUND_PORT=$((first + 1 + $2)) OUTBOUND_PORT=$((first + 4 + $2)) ADMIN_PORT=$((first + 7 + $2))
}

# Waits until a URL answers, and gives up as soon as a process has ended.
await() {
  until curl -fs -o /dev/null --max-time 5 "$1"; do
    for process in "${started[@]}"; do
      kill -0 "$process" 2>/dev/null && continue
      tail -n 5 ./*.log >&2
      echo "A process did not start. If one of the 48 ports from $base is taken, set BASE_PORT." >&2
      exit 1
    done
    sleep 0.3
  done
}

echo "Starting the provider, Redis, three agents and six proxies"
card=.well-known/agent-card.json
HOTELS_CARD=$(url planner+4)/did/$HOTELS/$card agent planner
PAYMENTS_CARD=$(url hotels+4)/did/$PAYMENTS/$card agent hotels
agent payments
start redis-server --bind 127.0.0.1 --port $redis --save '' --appendonly yes > redis.log
start node "$here/login.js" $base > login.log 2>&1
start node "$here/tap.js" $tap $payments > payments-saw.jsonl
for party in planner hotels payments; do
  for port in $((${!party} + 1)) $((${!party} + 4)); do routes+=("$port:$((port + 1)),$((port + 2))"); done
done
start node "$here/balancer.js" "${routes[@]}"
await "$ISSUER/.well-known/openid-configuration"
for party in planner hotels payments; do
  await "$(url "${!party}")/$card"
  for replica in 1 2; do
    configure $party $replica
    start a2a-proxy serve -c $party.yaml 2> $party-proxy-$replica.log
    replicas+=("$(url INBOUND_PORT)")
  done
done
for replica in "${replicas[@]}"; do await "$replica/readyz"; done

step() { printf '\n== %s\n' "$1"; }
user() { python "$here/user.py" "$@"; }

step "Ann and Bob sign in, and each asks the planner for a room"
told=$(user ann ask "A room in Lisbon")
echo "$told"
user bob ask "A room in Oslo"

step "What the last agent was told"
sed "s/$PLANNER/<planner>/; s/$HOTELS/<hotels>/" payments-saw.jsonl

step "Bob asks for Ann's task"
user bob get "${told##* }"

step "An auditor gets each party's receipts, and asks what was done for Ann"
for party in planner hotels payments; do
  configure $party 1
  a2a-proxy receipts export -c $party.yaml > $party.jsonl
done
a2a-proxy receipts trace --user "jwt:$ISSUER#ann" planner.jsonl hotels.jsonl payments.jsonl

if [ "${1:-}" = --keep ]; then
  step "It all runs on"
  echo "Ask as anybody:    ISSUER=$ISSUER PLANNER_URL=$PLANNER_URL python $here/user.py carol ask Hello"
  echo "The last console:  $(url payments+8)/"
  echo "Logs and receipts: $work"
  echo "Press Ctrl-C to stop."
  wait
fi
