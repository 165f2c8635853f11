"""Losses. All take logits and work in fp32, whatever precision the network runs in."""
