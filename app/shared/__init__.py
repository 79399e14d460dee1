"""What the pages share: the theme, caching, state in the URL, widgets and charts."""
