"""Arguments and messages. The work itself is in `fsdet.api`."""
