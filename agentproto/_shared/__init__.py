"""Private helpers that several packages use."""
