"""The built-in balls, rendered in closed form."""
