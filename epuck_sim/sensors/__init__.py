"""The sensor models."""
