"""Networks that turn an image into maps, and the layers that the papers add to them."""
