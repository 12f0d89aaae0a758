"""Reading tables into blocks, and writing clusteredPoints."""
