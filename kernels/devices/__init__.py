"""Finding and opening devices, plug-ins, and the fallback to the host."""
