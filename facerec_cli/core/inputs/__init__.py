"""From paths to pixels: folders, images and video."""
