"""One file a network. Each maps turns, speakers and lengths to a vector for each turn."""
