"""Skills and commands: Markdown files that reach the model when they are asked for.

`discovery` reads `definitions` from their folders. `library` offers them, in a `catalog`, and fills
in the `template` of one that is used. Child agents are defined, found and listed in the same way.
"""
