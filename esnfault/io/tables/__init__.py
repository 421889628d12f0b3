"""Tables as people and instruments write them, in text files or sheets."""
