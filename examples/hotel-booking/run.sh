#!/usr/bin/env bash
# Runs the story in README.md, in a temporary folder.
set -euo pipefail
export PROXY_PORT=${PROXY_PORT:-8080} OUTBOUND_PORT=${OUTBOUND_PORT:-8081}
export ADMIN_PORT=${ADMIN_PORT:-9090} HOTEL_PORT=${HOTEL_PORT:-9000}
admin=http://127.0.0.1:$ADMIN_PORT
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$work"' EXIT
cd "$work"

cp "$here/a2a-proxy.yaml" .
hotels=$(a2a-proxy keygen hotels.key)
planner=$(a2a-proxy keygen planner.key)
cat > registry.yaml <<END
agents:
  - {did: "$planner", name: planner, trust_score: 85}
  - {did: "$hotels", name: hotels, trust_score: 90, url: "http://127.0.0.1:$PROXY_PORT/agents/hotels"}
END
# Stands for the user's wallet.
WALLET=$(python -c 'import eth_account, pathlib
wallet = eth_account.Account.create()
pathlib.Path("wallet.key").write_text(wallet.key.hex())
print(wallet.address)')
export WALLET

python "$here/hotel.py" "$HOTEL_PORT" &
a2a-proxy serve 2> proxy.log &
curl -fs -o /dev/null --retry 30 --retry-delay 1 --retry-all-errors \
  "http://127.0.0.1:$PROXY_PORT/agents/hotels/health" || { cat proxy.log >&2; exit 1; }

step() { printf '\n== %s\n' "$1"; }
book() { a2a-proxy send "$hotels" "A night in Lisbon" --skill book "$@" 2>&1 || true; }

step "Searching needs no consent"
a2a-proxy send "$hotels" "Any rooms in Lisbon?"

step "Booking does, so the proxy asks for it"
book

step "The user signs for 50.00 USD, and the planner books twice"
a2a-proxy delegate "$planner" --scope hotel-booking --limit "50.00 USD" --nonce trip-1 \
  --key-file wallet.key > grant.json
book --delegation grant.json
book --delegation grant.json

step "A third night would pass the limit"
book --delegation grant.json
curl -fsS -w '\n' "$admin/api/grants/$WALLET/trip-1"

step "The operator revokes the grant"
curl -fsS -w '\n' "$admin/api/revocations" -H 'Content-Type: application/json' \
  -d "{\"user\": \"$WALLET\", \"nonce\": \"trip-1\"}"
book --delegation grant.json
