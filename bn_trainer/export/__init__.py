"""Controllers as source code for other targets."""
