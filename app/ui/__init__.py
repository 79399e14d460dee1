"""What the pages are drawn with: the theme, widgets, charts, uploads and the state in the URL."""
