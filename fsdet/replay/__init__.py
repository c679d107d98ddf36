"""Work that a GPU records once and replays, so that Python need not launch each small kernel."""
