"""One file a network. Each maps utterances, speakers and lengths to a vector for each turn."""
