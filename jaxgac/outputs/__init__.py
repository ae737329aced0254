"""Ways to see a trained run, and to take it elsewhere."""
