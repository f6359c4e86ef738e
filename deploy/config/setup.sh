# On the first start, makes each agent's key, an admin token, and a registry that lists both agents.
set -eu
[ -e registry.yaml ] && exit
rm -f planner.key hotels.key
planner=$(a2a-proxy keygen planner.key)
hotels=$(a2a-proxy keygen hotels.key)
umask 077
python -c 'import secrets; print(secrets.token_hex())' >admin.token
echo "agents:
  - {did: '$planner', name: planner, url: 'http://planner-proxy:8080', trust_score: 85, capabilities: [trip-planning]}
  - {did: '$hotels', name: hotels, url: 'http://hotels-proxy:8080', trust_score: 90, capabilities: [hotel-booking]}
" >registry.yaml
