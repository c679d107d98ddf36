"""FGO²D's three modules and their plain rivals. All work on either kind of box."""
