"""Opening files safely, and telling what is wrong with them."""
