"""Methods x splits x shots x seeds: `request` says what to run, and `running` runs it."""
