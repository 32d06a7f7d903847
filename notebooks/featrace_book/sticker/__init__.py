"""The chapter on stickers, and the comparison of remedies on real shortcuts."""
