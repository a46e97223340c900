"""Epochs of batches: an order, a schedule, and a position that can be saved."""
