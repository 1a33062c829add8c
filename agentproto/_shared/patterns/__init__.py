"""JavaScript regular expressions, as pages declare them, matched within a step budget."""
