"""The worker: a Faust agent that runs the step on frames and stores its results exactly once."""
