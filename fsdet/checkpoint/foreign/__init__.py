"""Other projects' checkpoints and configs, a file a project."""
