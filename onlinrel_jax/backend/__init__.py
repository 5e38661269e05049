"""Makes the engine fast: compiled programs, layouts, and what the machine offers."""
