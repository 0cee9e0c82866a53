"""What the commands do, and the steps that they share."""
