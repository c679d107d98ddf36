"""Results as people read them: pictures and tables."""
