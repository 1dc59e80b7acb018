"""The transformers and their building blocks. Maps are [B, H, W, C] and masks are [B, H, W]."""
