"""The threads that keep the dashboard current."""
