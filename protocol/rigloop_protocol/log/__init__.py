"""The log: an MCAP file whose records each hold many ticks, as columns."""
