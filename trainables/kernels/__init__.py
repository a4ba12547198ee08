"""Faster forms of plain torch layers. All use of torch's internals is here."""
