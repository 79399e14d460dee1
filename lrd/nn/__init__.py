"""The trunks, heads and losses that families share."""
