"""What the commands print: lines of styled text, made from plain values."""
