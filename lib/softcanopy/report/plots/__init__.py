"""The charts, drawn with matplotlib."""
