"""What `ods mcp` answers. `AgentAnswers` is all that the MCP server may use."""

from ods_engine.features.agent.service import AgentAnswers

__all__ = ["AgentAnswers"]
