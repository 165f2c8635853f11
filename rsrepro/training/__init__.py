"""Training and testing one arm with one seed, and keeping what came of it."""
