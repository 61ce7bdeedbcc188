"""Images: checked on the way in, stored once, and referred to by their hash."""
