"""Detectors that refine anchors, all on Darknet-53: YOLOv3 and its rivals."""
