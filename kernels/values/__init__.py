"""Feature maps: each encodes one post-decision state and scores a whole menu."""
