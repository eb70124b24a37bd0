"""A page for matching light, on the HTTP service. `page/` is what the browser runs."""
