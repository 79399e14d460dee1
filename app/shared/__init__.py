"""What the pages share: the theme, caching and state in the URL."""
