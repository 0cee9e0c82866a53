"""What people look at: annotated images, explanations, contact sheets, charts and tables."""
