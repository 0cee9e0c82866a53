"""What people look at: annotated images, explanations and the HTML report."""
