"""Dataset and Store, the public faces of tables."""
