"""The pages: report.html, gradcam.html and a saved model's card."""
