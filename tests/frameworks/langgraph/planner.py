"""Runs `langgraph dev` with a graph that calls a peer, under the name that the catalog knows."""

import json
from pathlib import Path

from harness import EDITED, PORT
from langgraph_cli.cli import cli

project = {
    "dependencies": ["."],
    "graphs": {"hotels": f"{Path(__file__).with_name('planner_graph.py')}:graph"},
}
if EDITED:
    project["http"] = {"configurable_headers": {"includes": ["trust-context"]}}
Path("langgraph.json").write_text(json.dumps(project))
cli(["dev", "--no-browser", "--no-reload", "--n-jobs-per-worker", "10", "--port", str(PORT)])
