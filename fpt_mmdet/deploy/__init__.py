"""Use a trained model: predict on images and video, and export."""
