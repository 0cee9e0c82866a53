"""The files that hold faces, and how arrays are packed into them."""
