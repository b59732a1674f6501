"""An inference-only build searches this folder first, so importing a training package says why it fails."""
