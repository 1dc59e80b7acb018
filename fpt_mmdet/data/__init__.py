"""COCO-format data: finding it, reading and checking it, and pointing a config at it."""
