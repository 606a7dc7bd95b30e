"""CSV and its relatives: find the layout, cut the file into stretches, and parse their cells."""
