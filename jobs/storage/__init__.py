"""File systems, selected by URI scheme."""
