"""The experiments of Lagoudakis & Parr (2003) and of Sutton & Barto (2018, chapter 10)."""
