"""Physics backends. Each module has `make_advance(model)`, which steps one simulation and can be vmapped."""
