"""Physics backends. Each module has `make_advance(task)`, which steps one simulation and can be vmapped."""
