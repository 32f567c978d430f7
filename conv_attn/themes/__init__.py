"""Section 6.3 at the level of themes: passages -> segments -> shared themes -> Eq. 5. See docs/themes.md."""
