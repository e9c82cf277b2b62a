"""How good a result is: figures, a few lines of text and a picture."""
