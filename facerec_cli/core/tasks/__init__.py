"""What the commands do: enroll, identify, track, group and explain."""
