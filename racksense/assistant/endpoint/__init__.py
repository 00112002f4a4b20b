"""Understanding questions with a chat model behind an OpenAI-compatible endpoint."""

from racksense.assistant.endpoint.chat import EndpointError
from racksense.assistant.endpoint.reader import EndpointReader

__all__ = ["EndpointError", "EndpointReader"]
