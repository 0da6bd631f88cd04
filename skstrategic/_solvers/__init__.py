"""Ways to move from one published policy to the next."""
