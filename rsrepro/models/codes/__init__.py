"""How CenterNet's heads describe a box. Each is a `BoxCode` of `models/centernet.py`."""
