"""Networks. A frozen dataclass describes each one, and its `build` makes the module."""
