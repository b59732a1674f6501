"""The tracer, which turns a model into a program of kernels/graph. `paths.capture` is the way in."""
