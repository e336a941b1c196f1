"""What training a model takes, counted on fake tensors."""
