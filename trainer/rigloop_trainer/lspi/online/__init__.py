"""Learn while acting: SARSA and on-line LSPI, in one process or as a node."""
