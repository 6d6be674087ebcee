"""Hook specifications and discovery."""
