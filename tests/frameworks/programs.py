"""A framework's server or client, as a process in that framework's own environment."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import aiohttp

from tests.support.exchange import fetch
from tests.support.ports import free_port
from tests.support.waiting import eventually

FOLDER = Path(__file__).parent
ENVIRONMENTS = FOLDER.parent.parent / ".frameworks"

# No telemetry, update checks, trace uploads, downloads of model lists, or searches for cloud credentials.
QUIET = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "ANONYMIZED_TELEMETRY": "false",  # Chroma, which CrewAI imports
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MASTRA_OFFLINE": "true",
    "MASTRA_TELEMETRY_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
}

# OpenTelemetry runs, but sends nothing anywhere, and asks no cloud where it is.
NO_EXPORTS = {
    "OTEL_SDK_DISABLED": "false",
    "OTEL_LOGS_EXPORTER": "none",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_TRACES_EXPORTER": "none",
    "OTEL_NODE_RESOURCE_DETECTORS": "none",
}
NODE_INSTRUMENTATION = "@opentelemetry/auto-instrumentations-node/register"


class Program:
    """It inherits no variable but PATH and has an empty home, so it finds nobody's credentials."""

    def __init__(self, framework, role, directory, model, *, port=None, instrumented=False, variables=None):
        self.framework, self.port = framework, port or free_port()
        self._log = directory / "log"
        script = next((FOLDER / framework.name).glob(f"{role}.*"))
        programs = ENVIRONMENTS / framework.name / "bin"
        if script.suffix == ".js":
            runtime = ["node", *(["--require", NODE_INSTRUMENTATION] if instrumented else [])]
        else:
            runtime = [
                *([programs / "opentelemetry-instrument"] if instrumented else []),
                programs / "python",
            ]
        environment = {
            **QUIET,
            "HOME": str(directory),
            "PATH": f"{ENVIRONMENTS / 'node/bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(FOLDER / "shared"),
            "NODE_PATH": str(script.parent / "node_modules"),
            "PORT": str(self.port),
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "unused",
            "HTTP_PROXY": model.url,
            "HTTPS_PROXY": model.url,
            "NO_PROXY": "127.0.0.1,localhost",
            "NODE_USE_ENV_PROXY": "1",
            **(NO_EXPORTS if instrumented else {}),
            **(variables or {}),
        }
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*runtime, script],
                cwd=directory,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if role == "client" else log,
                stderr=log,
                text=True,
            )

    def stop(self):
        with self._process:
            self._process.kill()

    def _ended(self):
        return f"the process ended:\n{self._log.read_text()[-4000:]}"


class Server(Program):
    def __init__(self, framework, directory, model, role="server", **options):
        super().__init__(framework, role, directory, model, **options)
        origin = f"http://127.0.0.1:{self.port}"
        self.url, self.card_url = origin + framework.path, origin + framework.card_path
        self._callers = directory / "callers"

    async def reset(self):
        """Waits until it serves its card, and forgets its callers."""
        await eventually(self._ready, timeout=150)
        self._callers.write_text("")

    @property
    def callers(self):
        """Each `Trust-Caller` that it saw, with None for a call that had none."""
        return set(map(json.loads, self._callers.read_text().splitlines()))

    async def _ready(self):
        assert self._process.poll() is None, self._ended()
        try:
            reply = await fetch(self.card_url)
        except aiohttp.ClientError:
            await asyncio.sleep(0.2)
            return False
        assert reply.status == 200, reply
        return True


class ClientFailed(Exception):
    """It holds the framework's own error."""


class Client(Program):
    def __init__(self, framework, directory, model):
        super().__init__(framework, "client", directory, model)

    async def converse(self, card_url, *texts, stream, version=None, **options):
        """Sends the texts in one conversation, and returns the answer to each.

        Only Mastra's client is told the version. The others take it from the card.
        """
        if self.framework.name == "mastra":
            options["version"] = version
        assert self._process.poll() is None, self._ended()
        order = {"card_url": card_url, "texts": texts, "stream": stream, **options}
        print(json.dumps(order), file=self._process.stdin, flush=True)
        try:
            line = await asyncio.wait_for(asyncio.to_thread(self._process.stdout.readline), 150)
        except TimeoutError:
            self._process.kill()  # Its late answer would be taken for that of the next order.
            raise
        assert line, self._ended()
        result = json.loads(line)
        if "error" in result:
            raise ClientFailed(result["error"])
        return result["answers"]
