"""One item with lost sales."""
