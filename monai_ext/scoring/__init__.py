"""Scores inside the field of view, on the photograph's own pixel grid."""
