"""Models, checkpoints and predictions as files, each with a version."""
