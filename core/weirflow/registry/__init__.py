"""Op definitions, the hooks that op packages implement, and their discovery."""
