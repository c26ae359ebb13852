"""Each strategy proposes moves. None applies them."""
