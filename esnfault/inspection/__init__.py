"""What a file or data set holds, and what is wrong with it."""
