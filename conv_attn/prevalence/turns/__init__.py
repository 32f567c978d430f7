"""Finds the turns of a transcript in the text of a whole page, between its menus, notes and comments."""

from conv_attn.prevalence.turns.page import page_turns

__all__ = ["page_turns"]
