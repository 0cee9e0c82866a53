"""Sort unlabelled faces into a folder for each person."""
