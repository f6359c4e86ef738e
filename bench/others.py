"""Contenders that are not ours. Each takes part only if it is at hand."""

import json
import os
import shutil
from functools import partial

from bench import load
from bench.agent import card
from bench.measure import Contender
from tests.support.ports import free_port

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; keepalive_requests 1000000;
  {temp_paths}
  upstream agent {{ server 127.0.0.1:{agent}; keepalive 64; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass http://agent; proxy_http_version 1.1; proxy_set_header Connection ""; }}
  }}
}}
"""


def nginx(rig):
    if not shutil.which("nginx"):
        print("nginx is not on PATH, so it takes no part.")
        return []
    port, path = free_port(), rig.folder / "nginx.conf"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_paths = " ".join(f"{kind}_temp_path {rig.folder};" for kind in kinds)
    path.write_text(NGINX.format(folder=rig.folder, temp_paths=temp_paths, agent=rig.agent.port, port=port))
    return [Contender("nginx", rig.run(["nginx", "-e", "stderr", "-c", path], port), load.request, share=4)]


def litellm(rig, command):
    if not command:
        return []
    port, path, key = free_port(), rig.folder / "litellm.yaml", "sk-bench"
    described = card(f"127.0.0.1:{rig.agent.port}") | {"url": rig.agent.url, "protocolVersion": "1.0"}
    agents = [{"agent_name": "hotels", "agent_card_params": described}]
    path.write_text(json.dumps({"agents": agents, "general_settings": {"master_key": key}}))
    bundled = (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "POLICY_TEMPLATES",
    )
    offline = os.environ | {f"LITELLM_LOCAL_{name}": "True" for name in bundled}  # else it downloads them
    running = rig.run([command, "--config", path, "--host", "127.0.0.1", "--port", port], port, offline)
    request = partial(load.request, "/a2a/hotels", headers={"Authorization": f"Bearer {key}"})
    return [Contender("LiteLLM", running, request, share=0.05)]
