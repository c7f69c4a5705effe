"""Labelled photographs: where they are, how they are split and what is wrong with them."""
