"""The commands' jobs, as a user of each peer would write them. Nothing here imports fsdet."""
