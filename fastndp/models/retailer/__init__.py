"""One warehouse and its stores."""
