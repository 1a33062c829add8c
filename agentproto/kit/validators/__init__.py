"""One validator class for each kind of type. The validators alone define what is valid."""
