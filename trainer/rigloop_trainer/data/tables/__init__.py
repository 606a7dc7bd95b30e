"""From the rows of a table, whatever its format, to ticks: columns, time, joining and thinning."""
