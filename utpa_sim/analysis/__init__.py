"""Questions asked of an expression: its distribution, under any conditions, and its sensitivity."""
