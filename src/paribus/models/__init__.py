"""One adapter per model library: ask it, and read it into a Forest or a Network."""
