"""Figures that are fit for print. A module words each one's caption, and says how to draw it when asked."""
