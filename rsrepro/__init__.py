"""Check the tables of papers on object detection in aerial images."""
