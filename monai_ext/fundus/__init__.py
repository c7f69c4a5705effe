"""Photographs as arrays: files, field of view, working frame and contrast."""
