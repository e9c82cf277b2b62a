"""flow.html: one scan's vessels in a page that opens with no network."""
