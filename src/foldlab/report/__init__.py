"""Finished results to one HTML page that works offline."""
