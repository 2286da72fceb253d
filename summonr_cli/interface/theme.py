"""Colours. `auto` uses the terminal's own palette, which already suits its background."""

from prompt_toolkit.styles import Style

THEMES = ("auto", "dark", "light")
_COLOURS = {
    "accent": ("ansimagenta", "#d7afff", "#8700af"),
    "good": ("ansigreen", "#87d787", "#008700"),
    "bad": ("ansired", "#ff8787", "#d70000"),
    "warn": ("ansiyellow", "#ffd75f", "#af5f00"),
    "code": ("ansicyan", "#87d7ff", "#005faf"),
    "added": ("ansigreen", "#afffaf bg:#005f00", "#005f00 bg:#d7ffd7"),
    "removed": ("ansired", "#ffd7d7 bg:#5f0000", "#870000 bg:#ffd7d7"),
}


def palette(theme: str) -> Style:
    colours = {name: shades[THEMES.index(theme)] for name, shades in _COLOURS.items()}
    return Style.from_dict(colours | {"chosen": f"{colours['accent']} bold reverse"})
