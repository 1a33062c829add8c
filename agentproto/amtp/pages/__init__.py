"""Conversion between markdown pages and documents."""
