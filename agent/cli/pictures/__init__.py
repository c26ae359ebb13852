"""The SVG pictures of status, plan and topology."""
