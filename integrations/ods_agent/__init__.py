"""The parts of `ods agent` that call a language model, through pydantic-ai."""
