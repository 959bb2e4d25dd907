"""Answers for agents, from a process that lives long and changes nothing."""
