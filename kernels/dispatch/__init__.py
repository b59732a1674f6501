"""The op classes, and the way from a call to a kernel."""
