"""The loop, and what happens around it: settings, checkpoints, evaluation and logs."""
