"""What every package needs: errors, users' files, validation, array types and look-up by name."""
