"""What LSPI and its relatives are built from: LSTDQ's sums, batch solves and on-line updates."""
