"""What the keys do. Each function is named after its row in the action table, and takes the dashboard."""
