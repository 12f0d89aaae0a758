"""Canopy clustering."""
