"""A model that follows a script, so that the example needs no cloud."""

from google.adk.models import BaseLlm, LlmResponse
from google.genai.types import ModelContent, Part


class Script(BaseLlm):
    """Answers every prompt with the same part."""

    model: str = "scripted"
    part: Part

    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=ModelContent(self.part.model_copy(deep=True)))


def says(text):
    return Script(part=Part(text=text))


def hands_over_to(agent):
    return Script(part=Part.from_function_call(name="transfer_to_agent", args={"agent_name": agent.name}))
