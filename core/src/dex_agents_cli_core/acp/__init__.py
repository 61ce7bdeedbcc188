"""The front end for editors: the Agent Client Protocol over standard input and output."""
