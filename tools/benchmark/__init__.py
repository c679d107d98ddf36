"""fsdet beside its peers, on the same model, data and threads: `make bench`."""
