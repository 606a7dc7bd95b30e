"""From a user's table, in any of its forms, to recordings."""
