"""Pure analysis of SQL text: its normal form and what it reads."""
