"""Real change between two inventories."""
